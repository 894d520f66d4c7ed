"""Labels and classes files as people save them, and tables as they are written."""

import csv
import io

import pytest

from gpucomp.errors import InputError
from gpucomp.geo.labels.classes import Classes
from gpucomp.io.labels import labels_for
from gpucomp.io.tables import Table
from gpucomp.io.tables.spreadsheets import read_text

NAMES = ["photos/café/2.png", "photos/café/10.png", "photos/dog, big/a b.png"]
CLEAN = 'photos/café/2.png,a\nphotos/café/10.png,b\n"photos/dog, big/a b.png",007\n'
NUMBERED = ["1.jpg", "2.jpg", "3.jpg", "4.jpg"]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        "\ufeffPath,Label\r\n" + CLEAN.replace("\n", "\r\n"),
        "My labels,\n,\npath,label\n" + CLEAN + "\n,\nTotal,3",
        "Category,Pets\n\nDatei,Label\n" + CLEAN + "\nClass,Count\na,1",
        "sep=;\n2.png;a\n10.png;b\na b.png;007\n",
        "label\tfile\na\t2.png\nb\t10.png\n007\ta b.png",
        "2.png , a ,,\n10.png, b\n a b.png,007\nother.png,c\n",
        "n,file,note,Class\n1,2.png,x,a\n2,10.png,y,b\n3,a b.png,z,007\n",
        "id,label\n2,a\n10,b\na b,007\n",
        "x.png,photo\ny.png,photo\n" + CLEAN,
        CLEAN.replace("/", "\\").replace("é", "e\u0301"),
        CLEAN.replace("photos/", "./photos/") + CLEAN,
    ],
)
def test_label_files_as_people_save_them(saved, text):
    assert labels_for(NAMES, saved(text)) == ["a", "b", "007"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["café", "forêt", "maçã", "Straße", "blåbær", "œuf", "µm", "×2"])
def test_the_encodings_of_excel(saved, encoding, word):
    text = "file;label\r\n" + "".join(f"{name};{word}\r\n" for name in NUMBERED)
    assert read_text(saved(text, encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "row,image,label\n1,4,2\n2,3,2\n3,2,1\n4,1,1",
        "label,id,fold\n2,4,1\n2,3,1\n1,2,2\n1,1,2",
        "2,4.jpg\n2,3.jpg\n1,2.jpg\n1,1.jpg",
        "4,2\n3,2\n2,1\n1,1",
        "Year,2024\nn,Foto,label\n1,4.jpg,2\n2,3.jpg,2\n3,2.jpg,1\n4,1.jpg,1",
    ],
)
def test_numbers_are_not_taken_for_numbered_files(saved, text):
    assert labels_for(NUMBERED, saved(text)) == ["1", "1", "2", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.jpg,a\n2.jpg,a\n2.jpg,c", r"line 3: 2\.jpg is labelled both 'a' and 'c'"),
        ("1.jpg,a,x\n2.jpg,b,y\n", "which column"),
        ("file,label\n1.jpg,dog, big\n", "line 2: more cells than the header"),
        ("n,Foto,label\n1,4,b\n2,3,b\n3,2,a\n4,9,a", "columns 1 and 2 could both"),
        ("row,image,label\n1,5,b\n2,6,b\n3,7,a\n4,8,a", "no row names any"),
        ("row,image\n1,4\n2,3\n3,2\n4,1", "which column"),
        ("", "no row names any"),
        ("file,label\n1.jpg,a\n2.jpg,#N/A", r"line 3: 2\.jpg has the spreadsheet's error #N/A"),
    ],
)
def test_a_doubtful_label_file_names_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        labels_for(NUMBERED, saved(text))


def test_a_name_that_fits_two_items_is_refused(saved):
    with pytest.raises(InputError, match=r"could be x/1\.png or y/1\.png"):
        labels_for(["x/1.png", "y/1.png"], saved("1.png,a"))


@pytest.mark.parametrize(
    "text",
    [
        "id,name,red,green,blue\n1,facade,255,0,9\n2,red,0,7,0\nTotal,2",
        "Survey,2024\n\nBlue;Green;Red;Class;Pixels\n9;0;255;facade;10\n0;7;0;red;20\n;;;Sum;30",
        "name,id,color\nfacade,1,#ff0009\nred,2,#000700",
        "name,rgb,,\nfacade,255,0,9\nred,0,7,0",
        "class,r,g,b\nfacade,255.0,0.0,9.0\nred,0,7,0",
        "#ff0009,facade\n#000700,red",
        "Survey,\n2024\n,\nfacade,#ff0009\nred,#000700",
        "sep=;\nfacade;#ff0009\nred;#000700",
        "facade,255,0,9,walls\nred,0,7,0,",
    ],
)
def test_class_tables_follow_their_headers(saved, text):
    assert Classes.of(saved(text)) == Classes.of({"facade": "#ff0009", "red": "#000700"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,roof,255,0,0\n2,grass,0,255,0", "columns 1 and 5 could both"),
        ("roof,1,#ff0000\ngrass,2,#00ff00", "columns 2 and 3 could both"),
        ("roof,reddish\ngrass,2\nsand,3", "line 1: write a name and its value"),
        ("roof,\ngrass,2\nsand,3", "line 1: write a name and its value"),
        ("roof\ngrass,2\nsand,3", "line 1: write a name and its value"),
        ("name,value,note\nroof,255,0,0", "line 2: more cells"),
        ("name,value\nroof,1\ngrass,2\n,3", "line 4: write a name"),
    ],
)
def test_a_doubtful_class_table_names_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        Classes.of(saved(text))


def test_any_name_survives_a_table():
    rows, file = [["a\rb.png", "c\nd"], ['e,"f"', "g\r\n"]], io.StringIO(newline="")
    Table(["item", "label"], rows).print(file)
    assert file.getvalue().startswith('item,label\n"a\rb.png"')
    assert list(csv.reader(io.StringIO(file.getvalue(), newline="")))[1:] == rows
