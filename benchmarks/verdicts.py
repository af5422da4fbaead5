"""How often ``check`` raises a false alarm, and how often the right check catches a fault."""

from tests.faults import FAULTS, false_alarms, report_on_fault
from tests.scenarios import SCENARIOS, failure_rates
from tests.variants import MODELS

SEEDS = range(10_000, 10_400)

if __name__ == "__main__":
    print("| Adequate model | Any check fails |\n|---|---|")
    for name, scenario in SCENARIOS.items():
        if scenario.fault is None:
            print(f"| {name} | {failure_rates(scenario, SEEDS)['any']:.1%} |", flush=True)
    print(
        "\n| Fault | Check | It fails | It is first to fix | Another fails |\n" + "|---" * 5 + "|"
    )
    for name, scenario in SCENARIOS.items():
        if fault := scenario.fault:
            rates = failure_rates(scenario, SEEDS)
            cells = (f"{rates[key]:.1%}" for key in (fault, f"first {fault}", "other"))
            print(f"| {name} | {fault} |", " | ".join(cells), "|", flush=True)
    print("\n| Adequate model | Any check fails |\n|---|---|")
    for name in MODELS:
        print(f"| {name} | {false_alarms(name, 100)['any']}% |", flush=True)
    print("\n| Fault | Check | It fails |\n|---|---|---|")
    for name in FAULTS:
        found = [report_on_fault(name, seed) for seed in SEEDS[:100]]
        caught = sum(check in report.failed for report, check, _ in found)
        print(f"| {name} | {found[0][1]} | {caught}% |", flush=True)
