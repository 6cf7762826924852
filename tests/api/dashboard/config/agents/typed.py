from datetime import date, datetime
from decimal import Decimal
from enum import Enum

from pydantic import BaseModel, Field

from taskhand import Agent


class Topping(Enum):
    OLIVE = "olive"
    ONION = "onion"
    HAM = "ham"


class Driver(BaseModel):
    name: str
    phone: str | None


class Order(BaseModel):
    customer: str = Field(max_length=5)
    pizzas: int = Field(ge=1, le=9)
    toppings: list[Topping] = Field(max_length=2)
    coupon: str | None = Field(max_length=4)
    day: date
    at: datetime | None = None
    tip: Decimal = Decimal(0)
    floors: list[int] = []
    sauce: str | None = "red"
    extras: dict[str, int] = {}
    driver: Driver | None = None


pizzeria = Agent(name="pizzeria", instructions="Bake.", input_schema=Order)
noter = Agent(
    name="noter",
    instructions="Note.",
    input_schema={
        "type": "object",
        "properties": {"remark": {"type": ["string", "null"]}, "stars": {"enum": [1, 2, None]}},
        "required": ["remark", "stars"],
    },
)


class Sale(BaseModel):
    item: str
    price: float


class Tax(BaseModel):
    tax: float
    remark: str


taxer = Agent(name="taxer", instructions="Tax.", input_schema=Sale, output_schema=Tax)
