"""Unpickling of records that cache what they compute."""

from typing import Any, ClassVar


class RecomputesCaches:
    """A dataclass that is restored from its fields alone, since another release may have filled its caches."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in state.items() if name in self.__dataclass_fields__})
