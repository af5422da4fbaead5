"""How often ``check`` raises a false alarm, and how often the right check catches a fault."""

from tests.scenarios import SCENARIOS, failure_rates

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
