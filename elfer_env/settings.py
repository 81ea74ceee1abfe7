"""Validated settings that accept what people type: any letter case, `1e6`, stray spaces."""

import inspect
import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args

import pydantic

from elfer_env.core.decks import number_span
from elfer_env.core.rules import OPTIONS, Rules
from elfer_env.core.variants import variant_name
from elfer_env.errors import ElferError, choice, listed, quoted, unknown
from elfer_env.files import about, plain_keys
from elfer_env.options import RuleFields, VariantName


def parse_count(value: Any) -> int:
    """A whole number from `1000000`, `1_000_000`, `1 000 000` or `1e6`."""
    text = re.sub(r"(?<=[0-9])[_ ](?=[0-9]{3})|_", "", str(value).strip())
    if re.fullmatch(r"[1-9][0-9]{0,2}([.,][0-9]{3})+", text):
        raise ElferError(f"{quoted(value)} is ambiguous: write it without commas or dots")
    if re.fullmatch(r"[-+]?[0-9]{1,40}(\.[0-9]{0,40})?([eE]\+?[0-9]{1,2})?", text):
        number = Decimal(text)
        if number == int(number):
            return int(number)
    raise ElferError(f"{quoted(value)} is not a whole number")


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ElferError(f"{value} is not a number")
    return _trimmed(value)


def one_of(what: str, names: Iterable[str]) -> pydantic.BeforeValidator:
    return pydantic.BeforeValidator(lambda value: choice(what, value, names))


def _numbers(value: Any) -> tuple[int, int]:
    return number_span([*map(parse_count, value)] if isinstance(value, list) else value)


Count = Annotated[int, pydantic.BeforeValidator(parse_count)]
Number = Annotated[float, pydantic.BeforeValidator(_number)]
Flag = Annotated[bool, pydantic.BeforeValidator(_trimmed)]
TypedVariant = Annotated[VariantName, pydantic.BeforeValidator(variant_name)]
Numbers = Annotated[tuple[int, int], pydantic.BeforeValidator(_numbers)]
#: Lets one value stand for a list of one.
OneOrMore = pydantic.BeforeValidator(listed)


#: For each type in `RuleFields`, the one that takes what people type.
_AS_TYPED: dict[Any, Any] = {
    int | None: Count | None,
    bool | None: Flag | None,
    bool: Flag,
    VariantName: TypedVariant,
    tuple[int, int] | str | None: Numbers | None,
}


class Settings(pydantic.BaseModel):
    """Frozen settings. `parse` reports a mistake in one line."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values`, in any letter case. An `ElferError` names the first mistake."""
        given = plain_keys("the settings", values)
        for key in given:
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise unknown("key", key, cls.model_fields)
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = ".".join(part for part in first["loc"] if isinstance(part, str))
            if first["type"] == "missing":
                raise ElferError(f"the key {where!r} is missing") from None
            reason = first.get("ctx", {}).get("error") or (
                f"{first['msg'].replace('Input should', 'must')}, not {quoted(first['input'])}"
            )
            raise ElferError(f"{where}: {reason}" if where else str(reason)) from None


class Stored(Settings):
    """The keys that are needed of a file that the package wrote. It may have others."""

    model_config = pydantic.ConfigDict(extra="ignore", str_strip_whitespace=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        with about("is damaged"):
            return super().parse(values)


def with_rule_fields(lists: Collection[str] = ()) -> type[Settings]:
    """A class with a field for each argument of `Rules`. Those in `lists` take several values."""
    fields: dict[str, Any] = {}
    for name, annotation in RuleFields.__annotations__.items():
        kind, text = get_args(annotation)
        kind, default = _AS_TYPED[kind], inspect.signature(Rules).parameters[name].default
        if name in lists:
            several = pydantic.Field(min_length=1, max_length=32)
            kind, default = Annotated[list[kind], OneOrMore, several], [default]  # type: ignore[valid-type]
        fields[name] = kind, pydantic.Field(default, description=text)
    return pydantic.create_model("RuleFields", __base__=Settings, **fields)


if TYPE_CHECKING:  # which cannot derive from a class that a function makes
    _RuleFields = Settings
else:
    _RuleFields = with_rule_fields()


class RulesSettings(_RuleFields):
    """`Rules` as a file or a request has them."""

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include={*OPTIONS}))
