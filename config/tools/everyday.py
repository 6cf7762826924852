"""The assistant's tools: things that a model would otherwise guess at."""

import ast
import operator
from datetime import datetime
from decimal import Context, Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field

from taskhand import ToolError, tool

MAX_BITS = 10_000

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}

# Each unit's size in the first unit of its kind.
UNITS = {
    "length": {"m": 1, "mm": 1e-3, "cm": 0.01, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    "mass": {"kg": 1, "g": 1e-3, "t": 1e3, "oz": 0.028349523125, "lb": 0.45359237},
    "volume": {"l": 1, "ml": 1e-3, "cup": 0.2365882365, "gal": 3.785411784},
    "time": {"s": 1, "min": 60, "h": 3600, "day": 86400},
    "speed": {"m/s": 1, "km/h": 1 / 3.6, "mph": 0.44704},
    "temperature": {"c": 1, "k": 1, "f": 5 / 9},
}
FREEZING_POINT = {"k": 273.15, "f": 32}


@tool(idempotent=True)
def calculate(expression: str = Field(max_length=200)) -> str:
    """Work out an arithmetic expression exactly.

    Args:
        expression: Numbers, brackets and + - * / // % **, such as (19.99 + 5) * 3.
    """
    source = expression.strip().replace("^", "**")
    try:
        result = _evaluate(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ValueError):
        raise ToolError("Use only numbers, brackets and + - * / // % **.") from None
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    if result.denominator == 1:
        return str(result)
    decimal = Context(prec=30).divide(Decimal(result.numerator), Decimal(result.denominator))
    return f"{decimal:f}" if decimal == result else f"about {decimal:.15g}"


def _evaluate(node: ast.expr, source: str) -> Fraction:
    match node:
        case ast.Constant(value=int() | float()):
            # From the digits as written: as a float, 0.1 is already inexact.
            digits, _, exponent = str(ast.get_source_segment(source, node)).lower().partition("e")
            return Fraction(digits) * _power(Fraction(10), Fraction(exponent or 0))
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return _evaluate(operand, source) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=ast.Pow(), right=right):
            return _power(_evaluate(left, source), _evaluate(right, source))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            result = Fraction(OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source)))
            _check_size(result)
            return result
    raise ValueError(node)


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1:
        raise ToolError("An exponent must be a whole number, or the result would not be exact.")
    _check_size(base, times=abs(exponent.numerator))
    return base**exponent.numerator


def _check_size(number: Fraction, times: int = 1) -> None:
    if max(number.numerator.bit_length(), number.denominator.bit_length()) * times > MAX_BITS:
        raise ToolError("The result has too many digits.")


@tool(idempotent=True)
def current_time(zone: str = "UTC") -> str:
    """The date and time now.

    Args:
        zone: An IANA time zone, such as Asia/Tokyo.
    """
    try:
        return datetime.now(ZoneInfo(zone)).strftime("%A %Y-%m-%d %H:%M %Z (UTC%z)")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ToolError(f'"{zone}" is not a time zone. Use a name such as Asia/Tokyo.') from None


@tool(idempotent=True)
def convert_units(value: float, from_unit: str, to_unit: str) -> str:
    """Convert a length, mass, volume (US measures), time, speed or temperature.

    Args:
        from_unit: A symbol, such as km, mi, kg, lb, l, gal, h, mph, c or f.
        to_unit: Another symbol of the same kind.
    """
    source, target = (unit.strip().lower().removeprefix("°") for unit in (from_unit, to_unit))
    for sizes in UNITS.values():
        if source in sizes and target in sizes:
            base = (value - FREEZING_POINT.get(source, 0)) * sizes[source]
            return f"{base / sizes[target] + FREEZING_POINT.get(target, 0):.10g} {to_unit}"
    known = "; ".join(f"{kind}: {', '.join(sizes)}" for kind, sizes in UNITS.items())
    raise ToolError(f"Cannot convert {from_unit} to {to_unit}. The units are {known}.")
