"""GPUs: finding them, checking them and leasing them. A vendor is one module and one line in `vendors.py`."""
