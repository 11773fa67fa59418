"""The switch plugin for clusters that want none."""

from batchyard.plugins.switch.interface import SwitchPlugin


class NoSwitch(SwitchPlugin):
    id = 100
