"""Fits HS3 files with RooFit.

For each, writes FILE.roofit.json with the fall of the NLL and the values.
"""

import json
import sys

try:
    import ROOT
except ImportError:
    sys.exit(77)

ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.ERROR)
for path in sys.argv[1:]:
    workspace = ROOT.RooWorkspace("workspace")
    ROOT.RooJSONFactoryWSTool(workspace).importJSON(path)
    config = workspace["ModelConfig"]
    measured = config.GetGlobalObservables()
    options = {"GlobalObservables": measured} if measured else {}
    nll = config.GetPdf().createNLL(workspace["data"], **options)
    start = nll.getVal()
    minimizer = ROOT.RooMinimizer(nll)
    minimizer.setPrintLevel(-1)
    minimizer.setStrategy(2)
    minimizer.setEps(1e-4)
    minimizer.migrad()
    result = minimizer.save()
    values = {parameter.GetName(): parameter.getVal() for parameter in result.floatParsFinal()}
    with open(path + ".roofit.json", "w", encoding="utf-8") as file:
        json.dump({"delta_nll": start - result.minNll(), "values": values}, file)
