"""Every setting, declared once, and the layers that change them."""
