// Says so when one of the page's scripts did not arrive, as after a change of network.
addEventListener(
  "error",
  ({ target }) => {
    // Not for plotly, whose loading is tried again.
    if (target.matches?.("script[defer], script[type=module]")) document.getElementById("unloaded").hidden = false;
  },
  { capture: true },
);
