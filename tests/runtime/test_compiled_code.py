import subprocess
import sys

import pytest

# A process of its own, so that the other tests keep their compiled code.
SCRIPT = """
import pathlib, sys, jax, bayesreg as br
from bayesreg.runtime import compiled_code

def mappings():
    return len(pathlib.Path("/proc/self/maps").read_text().splitlines())

def fit():
    br.fit([1, 2, 3, 4], [1, 2, 3, 5], br.Model(br.Linear()))

fit()
functions = [jax.jit(lambda x, n=n: x * n) for n in range(60)]
results = [function(1.0) for function in functions]
compiled_code._LIMIT = pathlib.Path(sys.argv[1])
compiled_code._LIMIT.write_text(str(before := mappings()))
compiled_code._SECONDS_BETWEEN_COUNTS = 0
fit()
print(before - mappings(), functions[7](2.0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's mappings")
def test_a_fit_near_the_limit_on_mappings_frees_compiled_code(tmp_path):
    freed, value = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path / "limit"]).split()
    assert int(freed) > 20 and float(value) == 14
