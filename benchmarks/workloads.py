"""Seeded files of orders: twelve mixed columns, about 150 bytes a row."""

import datetime
import gzip
import json
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import fastavro
import pyarrow.csv
import pyarrow.parquet
import xlsxwriter

COLUMNS = {
    "order_id": "bigint",
    "customer_id": "bigint",
    "sku": "text",
    "quantity": "bigint",
    "unit_price": "numeric",
    "discount": "numeric",
    "order_date": "date",
    "placed_at": "timestamptz",
    "is_gift": "boolean",
    "zip": "text",
    "city": "text",
    "note": "text",
}
HEADER = ",".join(COLUMNS) + "\n"
PLACES = ["Köln", "Malmö", "Quito", "Hà Nội", '"Austin, TX"', "Nagoya", "Mombasa", "Porto"]
WORDS = [
    "ring",
    "twice",
    "porch",
    "side",
    "gate",
    "before",
    "nine",
    "keep",
    "upright",
    "and",
    "dry",
    "please",
    "locker",
]
# Drawing a cell from a pool is far quicker than making each anew, and a parser gains nothing from repeats.
POOL = 50_000


@dataclass(frozen=True)
class Workload:
    folder: Path
    rows: int
    quantity: int
    cents: int

    @property
    def totals(self) -> tuple[int, int, int]:
        return self.rows, self.quantity, self.cents


def tails(rng: random.Random) -> list[tuple[str, int, int]]:
    """Rows without their order id, each with its quantity and its price in cents."""
    made = []
    for _ in range(POOL):
        moment = datetime.datetime(2026, 1, 1) + datetime.timedelta(seconds=rng.randrange(365 * 86_400))
        quantity, cents = rng.randint(1, 49), rng.randint(99, 249_999)
        note = " ".join(rng.choices(WORDS, k=rng.randint(4, 14)))
        cells = [
            rng.randint(1, 4_999_999),
            f"SKU-{rng.getrandbits(32):08X}",
            quantity,
            f"{cents // 100}.{cents % 100:02}",
            f"0.{rng.randrange(100):02}" if rng.random() < 0.75 else "",
            moment.date(),
            moment.isoformat() + "Z",
            str(rng.random() < 0.05).lower(),
            f"{rng.randrange(100_000):05}",
            rng.choice(PLACES),
            f'"{note}, in a ""plain"" box"' if rng.random() < 0.1 else note,
        ]
        made.append(("".join(f",{cell}" for cell in cells) + "\n", quantity, cents))
    return made


def orders(folder: Path, files: int, rows: int) -> Workload:
    rng = random.Random(1)
    pool, quantity, cents = tails(rng), 0, 0
    folder.mkdir(parents=True)
    for number in range(files):
        with (folder / f"orders_{number:06}.csv").open("w", encoding="utf-8") as out:
            out.write(HEADER)
            for start in range(0, rows, POOL):
                drawn = rng.choices(pool, k=min(POOL, rows - start))
                out.write("".join([f"{n}{row[0]}" for n, row in enumerate(drawn, number * rows + start + 1)]))
                quantity += sum(row[1] for row in drawn)
                cents += sum(row[2] for row in drawn)
    return Workload(folder, files * rows, quantity, cents)


def arrow_table(csv: Path) -> pyarrow.Table:
    return pyarrow.csv.read_csv(csv, convert_options=pyarrow.csv.ConvertOptions(column_types={"zip": "string"}))


def records(csv: Path) -> Iterator[dict[str, object]]:
    types = {name: "string" for name in ("zip", "order_date", "placed_at")}
    for batch in pyarrow.csv.open_csv(csv, convert_options=pyarrow.csv.ConvertOptions(column_types=types)):
        yield from batch.to_pylist()


def as_gzip(csv: Path, path: Path) -> None:
    with csv.open("rb") as plain, gzip.open(path, "wb", compresslevel=3) as out:
        shutil.copyfileobj(plain, out)


def as_jsonl(csv: Path, path: Path) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records(csv)))


def as_json(csv: Path, path: Path) -> None:
    path.write_text("[" + ",\n".join(json.dumps(record) for record in records(csv)) + "]")


def as_xml(csv: Path, path: Path) -> None:
    def element(record: dict[str, object]) -> str:
        return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in record.items() if value is not None)

    path.write_text(
        "<orders>" + "".join(f"<order>{element(it)}</order>\n" for it in records(csv)) + "</orders>", "utf-8"
    )


def as_avro(csv: Path, path: Path) -> None:
    kinds = {"bigint": "long", "numeric": "double", "boolean": "boolean"}
    fields = [{"name": name, "type": ["null", kinds.get(kind, "string")]} for name, kind in COLUMNS.items()]
    with path.open("wb") as out:
        fastavro.writer(out, {"type": "record", "name": "order", "fields": fields}, records(csv), codec="deflate")


def as_xlsx(csv: Path, path: Path) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, list(COLUMNS))
        for number, record in enumerate(records(csv), 1):
            sheet.write_row(number, 0, list(record.values()))


# By extension: the rule's format, and what makes such a file of a CSV file.
FORMATS: dict[str, tuple[str, Callable[[Path, Path], object]]] = {
    "csv": ("csv", shutil.copy),
    "csv.gz": ("csv", as_gzip),
    "jsonl": ("jsonl", as_jsonl),
    "json": ("json", as_json),
    "xml": ("xml", as_xml),
    "avro": ("avro", as_avro),
    "parquet": ("parquet", lambda csv, path: pyarrow.parquet.write_table(arrow_table(csv), path)),
    "xlsx": ("xlsx", as_xlsx),
}
