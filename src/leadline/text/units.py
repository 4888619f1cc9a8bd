"""The spellings of currencies, scales and units of measure, and the conversions between units."""

from decimal import Decimal
from enum import StrEnum

PERCENT = "%"
PERCENTAGE_POINT = "percentage point"


class QuantityKind(StrEnum):
    NUMBER = "number"
    MONEY = "money"
    PERCENT = "percent"
    DURATION = "duration"
    MEASURE = "measure"


def _invert_spellings(spellings: dict[str, str]) -> dict[str, str]:
    return {name: unit for unit, names in spellings.items() for name in names.split(",")}


# "$" and "¥" are each the symbol of several currencies, so they stay symbols.
_SHARED_SYMBOLS = {"$": ("USD", "AUD", "CAD", "HKD", "NZD", "SGD", "TWD"), "¥": ("JPY", "CNY")}
_CURRENCY_CODES = "USD EUR GBP CHF JPY CNY AUD CAD HKD NZD SGD TWD SEK NOK DKK INR KRW BRL PLN MXN"
CURRENCY_SYMBOLS = {code: code for code in _CURRENCY_CODES.split()} | _invert_spellings(
    {
        "$": "$",
        "¥": "¥,￥",
        "USD": "US$,U.S.$,US $,U.S. $",
        "EUR": "€",
        "GBP": "£",
        "AUD": "A$,AU$",
        "CAD": "C$,CA$",
        "HKD": "HK$",
        "NZD": "NZ$",
        "SGD": "S$",
        "TWD": "NT$",
        "BRL": "R$",
        "CNY": "RMB",
        "INR": "₹,Rs.,Rs",
        "KRW": "₩",
    }
)
# Case distinguishes these: mW from MW, Mb from MB.
_PREFIX_EXPONENTS = {"n": -9, "µ": -6, "μ": -6, "m": -3, "c": -2, "": 0, "k": 3, "K": 3}
_PREFIX_EXPONENTS |= {"M": 6, "G": 9, "T": 12}
_PREFIXED_SYMBOLS = {
    "m": "n µ μ m c k",
    "g": "µ μ m k",
    "L": "µ μ m",
    "W": "m k M G T",
    "Wh": "m k M G T",
    "V": "m k",
    "Hz": "k M G T",
    "Pa": "k M G",
    "B": "k K M G T",
    "b": "k K M G T",
    "bps": "k K M G",
}
_CONVERSIONS: dict[str, tuple[str, Decimal]] = {
    prefix + base: (base, Decimal(10) ** _PREFIX_EXPONENTS[prefix])
    for base, prefixes in _PREFIXED_SYMBOLS.items()
    for prefix in ("", *prefixes.split())
    if prefix + base not in ("B", "b", "bps")
}
_MEASURE_SYMBOLS = {symbol: symbol for symbol in _CONVERSIONS}
# A month has no fixed number of days, and business days convert to nothing.
_DURATIONS = {
    "second": ("second", 1),
    "minute": ("second", 60),
    "hour": ("second", 3600),
    "day": ("second", 86_400),
    "week": ("second", 604_800),
    "month": ("month", 1),
    "year": ("month", 12),
    "business day": ("business day", 1),
    "business hour": ("business hour", 1),
    "trading day": ("trading day", 1),
}
_CONVERSIONS |= {unit: (base, Decimal(factor)) for unit, (base, factor) in _DURATIONS.items()}
_CONVERSIONS |= {
    "tonne": ("g", Decimal(10**6)),
    "basis point": (PERCENTAGE_POINT, Decimal("0.01")),
    "cent": ("$", Decimal("0.01")),
    "pence": ("GBP", Decimal("0.01")),
}
UNIT_SYMBOLS = CURRENCY_SYMBOLS | _MEASURE_SYMBOLS | {"ml": "mL", "mcg": "µg", "％": PERCENT}
UNIT_SYMBOLS |= {symbol: symbol for symbol in (PERCENT, "°C", "°F", "m²", "km²", "mph", "km/h")}
# These match in any case, and with a final "s".
UNIT_WORDS = _invert_spellings(
    {
        PERCENT: "percent,per cent,prozent,pour cent,por ciento,per cento,procent",
        PERCENTAGE_POINT: "percentage point,percent point,pp,ppt,pt,prozentpunkte,prozentpunkten",
        "basis point": "basis point,bp",
        "$": "dollar,dólare",
        "USD": "us dollar,u.s. dollar,united states dollar,us-dollar,美元",
        "EUR": "euro,欧元",
        "GBP": "pounds sterling,pound sterling",
        "JPY": "yen,円,日元",
        "CNY": "yuan,元",
        "KRW": "원",
        "INR": "rupee",
        "cent": "cent",
        "pence": "pence",
        "second": "second,sekunden,seconde,segundo,秒",
        "minute": "minute,minuten,minuto,分钟",
        "hour": "hour,hr,stunde,stunden,heure,hora,小时,時間",
        "day": "day,calendar day,tag,tage,tagen,kalendertage,kalendertagen,jour,día,giorni,dagen,"
        "天,日間,日",
        "business day": "business day,working day,banking day,werktage,werktagen,arbeitstage,"
        "arbeitstagen,jours ouvré,jours ouvrable,días hábile,个工作日,営業日",
        "business hour": "business hour,working hour",
        "trading day": "trading day",
        "week": "week,woche,wochen,semaine,semana,settimane,weken,週間,周",
        "month": "month,calendar month,monat,monate,monaten,mois,mes,meses,mesi,maanden,个月,"
        "か月,ヶ月",
        "year": "year,yr,calendar year,jahr,jahre,jahren,ans,année,año,anni,jaar,年間,年",
        "m": "metre,meter",
        "km": "kilometre,kilometer",
        "cm": "centimetre,centimeter",
        "mm": "millimetre,millimeter",
        "g": "gram",
        "mg": "milligram",
        "kg": "kilogram,kilo",
        "L": "litre,liter",
        "W": "watt",
        "kW": "kilowatt",
        "MW": "megawatt",
        "GW": "gigawatt",
        "MB": "megabyte",
        "GB": "gigabyte",
        "tonne": "tonne,metric ton",
        "ton": "ton",
        "mile": "mile",
        "foot": "foot,feet,ft",
        "inch": "inch,inche",
        "lb": "lb",
        "acre": "acre",
        "square foot": "square foot,square feet,sq ft,sq. ft",
        "m²": "square metre,square meter",
        "km²": "square kilometre,square kilometer",
        "square mile": "square mile,sq mi",
    }
)
SCALE_WORDS = {
    name: 10**exponent
    for exponent, names in {
        2: "hundred",
        3: "thousand tausend tsd. tsd mille",
        5: "lakh",
        6: "million millionen mio. mio millones millón milioni milhões miljoen mn mln",
        7: "crore",
        9: "billion milliarde milliarden mrd. mrd milliard miliardi miljard bn bln",
        12: "trillion tn",
    }.items()
    for name in names.split()
}
# These are scales only in an amount of money: "$5m", but "5 m".
MONEY_SCALE_SUFFIXES = {"k": 10**3, "m": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
_CURRENCIES = frozenset(CURRENCY_SYMBOLS.values())


def get_base_unit(unit: str | None) -> tuple[str | None, Decimal]:
    """Return the unit in which `unit` is compared, and the factor that converts to it."""
    return _CONVERSIONS.get(unit or "", (unit, Decimal(1)))


def get_unit_kind(unit: str | None) -> QuantityKind:
    base, _ = get_base_unit(unit)
    if base is None:
        return QuantityKind.NUMBER
    if base in _CURRENCIES:
        return QuantityKind.MONEY
    if base in (PERCENT, PERCENTAGE_POINT):
        return QuantityKind.PERCENT
    return QuantityKind.DURATION if unit in _DURATIONS else QuantityKind.MEASURE


def are_units_convertible(first: str | None, second: str | None) -> bool:
    """Return whether two units have one base. "$" agrees with every dollar currency."""
    first, second = get_base_unit(first)[0], get_base_unit(second)[0]
    return (
        first == second
        or first in _SHARED_SYMBOLS.get(second or "", ())
        or second in _SHARED_SYMBOLS.get(first or "", ())
    )
