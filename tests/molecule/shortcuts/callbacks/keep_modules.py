"""Keeps the modules that one playbook has packed for the next, which saves each about two seconds."""

from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "keep_modules"

    def v2_playbook_on_start(self, playbook):
        (kept := Path(constants.ANSIBLE_HOME, "packed")).mkdir(exist_ok=True)
        Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(kept)
