#!/usr/bin/env python3
"""An exec adapter for four machines whose bookings are kept in a file.

Usage: adapter.py BOOK.json, with one request on standard input.
To adapt it, call your scheduler wherever it reads or changes `book`.
"""
import fcntl
import json
import os
import pwd
import sys
import time

NODES = {"n1": 8, "n2": 8, "n3": 8, "n4": 8}  # cores


class Refusal(Exception):
    """A kind, "busy" or "denied", and a message. Nothing has changed."""


def has_user(name):
    try:
        return bool(pwd.getpwnam(name))
    except KeyError:
        return False


def place(book, want):
    key, hosts = want["key"], want.get("hosts", [])
    if not hosts or not set(hosts) <= set(NODES):
        raise Refusal("denied", "there are no such nodes")
    for other in book.values():
        at_once = other["start"] < want["end"] and want["start"] < other["end"]
        if other["key"] != key and at_once and set(hosts) & set(other["hosts"]):
            raise Refusal("busy", "a node is taken then")
    book[key] = {"key": key, "name": key, "start": want["start"], "end": want["end"], "hosts": hosts}


def answer(book, request):
    op, want = request["op"], request.get("reservation")
    if op == "survey":
        nodes = [{"name": name, "cores": cores} for name, cores in NODES.items()]
        return {"survey": {"nodes": nodes, "reservations": list(book.values())}}
    if op == "reserve":
        if not has_user(request["user"]["name"]):
            raise Refusal("denied", "there is no such user")
        if want["key"] not in book:  # a repeat books nothing more
            place(book, want)
        return {"reservation": book[want["key"]]}
    if op == "amend":
        if want["key"] not in book:
            raise Refusal("denied", "there is no such reservation")
        place(book, want)
        return {"reservation": book[want["key"]]}
    if op == "release":
        book.pop(request["key"], None)
        return {"released": True}
    if op == "check":
        missing = [user["name"] for user in request.get("users", []) if not has_user(user["name"])]
        detail = "missing: " + ", ".join(missing) if missing else "all exist"
        return {"findings": [{"subject": "users", "detail": detail, "failed": bool(missing)}]}
    raise Refusal("denied", "unknown op " + op)


def main(path):
    request = json.load(sys.stdin)
    with open(path + ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # calls are concurrent
        before = {}
        if os.path.exists(path):
            with open(path) as file:
                before = json.load(file)
        book = {key: r for key, r in before.items() if r["end"] > time.time()}
        try:
            response = answer(book, request)
        except Refusal as refusal:
            response = {"error": {"kind": refusal.args[0], "message": refusal.args[1]}}
        if book != before:
            with open(path + ".new", "w") as file:
                json.dump(book, file)
            os.replace(path + ".new", path)
    json.dump(response, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
