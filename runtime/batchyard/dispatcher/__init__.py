"""The component that owns the queue and sends work to nodes."""
