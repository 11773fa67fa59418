"""The plugin registry, and the plugins that ship with Batchyard."""
