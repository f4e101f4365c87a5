"""Answers queries with rdflib. Reads a list of trials, and writes one outcome for each."""
import json
import sys
import time

import rdflib
from rdflib.compare import isomorphic

rdflib.NORMALIZE_LITERALS = False
BASE = "http://base.example/dir/doc"


def read(text, syntax):
    return rdflib.Graph().parse(data=text, format=syntax, publicID=BASE)


def spell(term):
    if term is None:
        return ""
    if isinstance(term, rdflib.Literal):
        return f"{term}|{'@' + term.language if term.language else term.datatype or ''}"
    return "_" if isinstance(term, rdflib.BNode) else f"<{term}>"


def run(trial):
    graph = read(trial["document"], trial["syntax"])
    outcome = {"answers": [], "seconds": []}
    if trial["triples"]:
        outcome["same"] = isomorphic(graph, read(trial["triples"], "nt"))
        outcome["rewritten"] = [graph.serialize(format=f) for f in ("xml", "turtle")]
    for query in trial["queries"]:
        start = time.process_time()
        result = graph.query(query)
        rows = result.bindings
        outcome["seconds"].append(time.process_time() - start)
        outcome["answers"].append([" ".join(spell(row.get(v)) for v in result.vars) for row in rows])
    return outcome


json.dump([run(trial) for trial in json.load(sys.stdin)], sys.stdout)
