"""Runs a spec with its loops folded, and without."""

from support import write_spec

import pipeline
from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine


def job_of(folder, text, files=None, **options):
    machine = OpenCLMachine()
    graph = resolve_on(machine, write_spec(folder, text, files), Request()).graph
    return Job(graph, machine, Options(**options))


def both_ways(folder, text, files=None):
    machine = OpenCLMachine()
    graph = resolve_on(machine, write_spec(folder, text, files), Request()).graph
    return Job(graph, machine, Options()), Job(graph, machine, Options(overlap=False, fold=False))


def said(job):
    return [decision.text for decision in job.plan.decisions if "folded" in decision.text]


def outcome(job):
    try:
        return {name: array.tobytes() for name, array in job.run({}).outputs.items()}
    except pipeline.RunError as error:
        return str(error)


def note(at, whole=0, real=0.0, **keys):
    return {"kernel": "note", "args": ["whole", "real", at, whole, real], "global": 1, **keys}
