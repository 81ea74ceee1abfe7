class MonteCarloAgent:
    name = "montecarlo"


class ISMCTSAgent:
    name = "ismcts"


class ClairvoyantAgent:
    name = "clairvoyant"
