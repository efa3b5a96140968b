"""Loads Label Studio's SDK without the parts that we never call, which are most of its start-up time."""

import sys

_UNUSED = ("pandas", "label_studio_sdk.label_interface")

_before = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
sys.set_lazy_imports_filter(lambda _importer, name, _names: name in _UNUSED)
sys.set_lazy_imports("all")
try:
    from label_studio_sdk import LabelStudio
    from label_studio_sdk.core.api_error import ApiError
finally:
    sys.set_lazy_imports(_before[0])
    sys.set_lazy_imports_filter(_before[1])

__all__ = ["ApiError", "LabelStudio"]
