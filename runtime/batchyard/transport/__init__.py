"""Messages between the components, and the mutual TLS links that carry them."""
