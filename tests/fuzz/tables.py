"""Any table gives a result or an InputError."""

from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from countroom.bets.verify import verify_table
from countroom.files.tables import read_table
from verifier.casinos.roobet import Mines
from verifier.casinos.yolo.paytables import SHEET
from verifier.errors import InputError

SEEDS = [
    b'mines,tiles,stake,payout\n3,5,"$1,250.50",2450.98\n1,15,1e2,242\n13,12,0.01,20000\nTotal,1,1,1\n',
    "\ufeffBets\r\n\r\nMines;Tiles;Stake;Payout\r\n3;5;1.000;1 960,00 €\r\n3;0;(1,5);0\r\n".encode(),
    b"risk\trows\tmultipliers\nlow\t2\t1.5x 0.5 1.500\n",
]


def check(data):
    with NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with suppress(InputError):
            verify_table(Path(file.name), "roobet-mines", Mines)
        with suppress(InputError):
            SHEET.read(read_table(Path(file.name), SHEET.columns))
