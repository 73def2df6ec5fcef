"""Runs a page's Python examples in the clients' own environment, and prints their results.

python run_examples.py PAGE URL KEY
"""

import json
import re
import sys
from pathlib import Path

page, url, key = sys.argv[1:]
text = Path(page).read_text("utf-8")
shared, *examples = re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
results = []
for example in examples:
    exec(shared, variables := {})
    exec(example, variables := variables | {"url": url, "key": key})
    results.append({name: variables.get(name) for name in ("query", "texts", "best", "vectors")})
print(json.dumps(results))
