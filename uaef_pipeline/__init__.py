"""Did this change make the agent better or worse, and can we prove it?"""

import lazy_loader

# The public names stand in __init__.pyi, where editors see them. No caller pays for importing parts it does not touch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
