// Starts the page.

function setUpTheme() {
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  const show = () => {
    document.documentElement.dataset.theme = state.theme ?? (darkness.matches ? "dark" : "light");
    viewport.drawMap();
  };
  darkness.addEventListener("change", show);
  byId("theme").onclick = toggleTheme;
  watch(["theme"], show);
}

setUpPlot();
setUpPanel();
setUpGraph();
setUpSearch();
setUpTheme();
setUpFolding();
watch(["card", "link", "tab", "step"], () => viewport.reveal(cardsInFocus()));
addEventListener("keydown", onKey);
byId("help").onclick = COMMANDS["?"];
document.body.dataset.ready = "true";
