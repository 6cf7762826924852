from taskhand import Agent


class Weather:
    title = "Weather"

    def get_info(self) -> str:
        raise OSError("No signal")


forecaster = Agent(name="forecaster", instructions="Forecast.", context_providers={"weather": Weather()})
