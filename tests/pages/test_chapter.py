import subprocess
import sys


def test_fastmath_is_off_for_a_pytensor_that_is_imported_later():
    script = (
        "import sys; from shrinkage_book.pages.chapter import start; start('none', {}); "
        "assert 'pytensor' not in sys.modules; "
        "import pytensor; print(pytensor.config.numba__fastmath)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], encoding="utf-8")
    assert printed.split()[-1] == "False"
