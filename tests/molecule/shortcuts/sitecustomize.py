"""Python on the test hosts and their control host collects garbage seldom, and compiles each source once.

Ansible sends its library as source with every task, and compiling that is much of what a task costs.
"""

import _imp
import gc
import marshal
import os
import sys
import zipimport


def compile_once(source, filename, mode, dont_inherit, optimize=-1):
    path = f"/var/cache/python-code/{_imp.source_hash(optimize, source).hex()}"
    try:
        with open(path, "rb") as file:
            code = marshal.loads(file.read())
    except FileNotFoundError:
        code = compile(source, filename, mode, dont_inherit=dont_inherit, optimize=optimize)
        if os.access(os.path.dirname(path), os.W_OK, effective_ids=True):
            with open(draft := f"{path}.{os.urandom(8).hex()}", "wb") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(marshal.dumps(code))
            os.rename(draft, path)
    _imp._fix_co_filename(code, os.fspath(filename))
    return code


gc.set_threshold(100_000)
zipimport.compile = sys.modules["_frozen_importlib_external"].compile = compile_once
