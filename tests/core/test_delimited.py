import subprocess
import sys

import pytest

from absel_verify.core.delimited import find_column, read_rows
from absel_verify.core.errors import InputError


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(path, required=["action"])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x,action\n0.5,go\n1,stay\n", [2, 3]),
        ("\ufeffx,action\r\n0.5,go\r\n1,stay", [2, 3]),
        ("x;action\n0,5;go\n1;stay\n", [2, 3]),
        ("x\taction\n0.5\tgo\n1\tstay\n", [2, 3]),
        (' x , Action \n0.5, "go"\n 1 ,stay \n', [2, 3]),
        ("My policy, 2nd try\n\nx,action\n0.5,go\n,\n\n1,stay\n", [4, 7]),
        ("Action\nx,action\n0.5,go\n1,stay\n", [3, 4]),
        ("sep=;\nx;action;;\n0,5;go;;\n1;stay;;\n", [3, 4]),
        (",x,action\n0,0.5,go\n1,1,stay\n", [2, 3]),
    ],
)
def test_ways_of_saving_read_alike(tmp_path, text, lines):
    header, rows = read(tmp_path, text)
    assert header == ["x", "action"]
    assert rows == list(zip(lines, [["0.5", "go"], ["1", "stay"]], strict=True))


def test_one_column(tmp_path):
    assert read(tmp_path, "action\ngo\n") == (["action"], [(2, ["go"])])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Title\nx;acton\n1;go\n2;go\n", r":2: there is no column 'action'. Did you mean 'acton'"),
        ("x,x,action\n1,2,go\n", "two columns 'x'"),
        ("x,action\n1,go\n0,5,go\n", ":3: the row has 3 cells"),
        ("x action\n1 go\n", "Separate the columns"),
        ("x,action\né,go\n".encode("latin-1"), "not UTF-8"),
        ("x,action\n1,go\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_exact_spelling_wins():
    assert find_column("stock_level", ["Stock Level", "x"]) == "Stock Level"
    assert find_column("x", ["X", "x"]) == "x"
    assert find_column("ab", ["Ab", "aB"]) is None


def test_pandas_stays_unloaded():
    code = "import sys, absel_verify.core.delimited; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
