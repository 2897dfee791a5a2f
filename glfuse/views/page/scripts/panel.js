// The tabs, and the panel under them. A view that is left is kept as it is, for coming back to.

const MOST_KEPT_VIEWS = 40;

/** For each tab: what draws its panel, and the keys of the state that it is drawn from. */
const PANELS = {
  summary: [summaryPanel, []],
  selection: [selectionPanel, ["card", "link", "operator"]],
  unfused: [unfusedPanel, ["reason"]],
  steps: [stepsPanel, []],
  compare: [comparePanel, ["base", "variant"]],
};

function setUpPanel() {
  const panel = byId("panel");
  const tabButton = ([tab, label]) => html("button", { role: "tab", value: tab, onclick: () => update({ tab }) }, label);
  const buttons = Object.entries(TABS).map(tabButton);
  const kept = new Map();
  let drawn = null;

  // An element that leaves the document forgets how far it was scrolled.
  function keep() {
    const scrolled = [panel, ...panel.querySelectorAll(".code, .chips")].map((element) => [element, element.scrollTop]);
    // Another choice leads to another view, so this one goes back to its own.
    for (const option of panel.querySelectorAll("option")) option.selected = option.defaultSelected;
    kept.delete(drawn);
    kept.set(drawn, { nodes: [...panel.childNodes], scrolled, focused: document.activeElement });
    if (kept.size > MOST_KEPT_VIEWS) kept.delete(kept.keys().next().value);
  }

  function switchTo(wanted, draw) {
    const { activeElement } = document;
    const hadFocus = panel.contains(activeElement);
    if (drawn) keep();
    document.body.dataset.tab = state.tab;
    const view = kept.get(wanted);
    fill(panel, view?.nodes ?? draw());
    for (const [element, top] of view?.scrolled ?? [[panel, 0]]) element.scrollTop = top;
    if (!view) revealMarkedLine();
    const heir = [byId(activeElement.id), view?.focused, panel].find((element) => panel.contains(element ?? null));
    if (hadFocus) heir.focus({ preventScroll: true });
    drawn = wanted;
  }

  fill(byId("tabs"), buttons).addEventListener("keydown", (event) => onTabKey(event, buttons));
  watch(["tab", ...Object.values(PANELS).flatMap(([, keys]) => keys)], () => {
    const [draw, keys] = PANELS[state.tab];
    const wanted = [state.tab, ...keys.map((key) => state[key])].join();
    if (wanted !== drawn) switchTo(wanted, draw);
    for (const item of panel.querySelectorAll("[data-link]")) item.setAttribute("aria-current", Number(item.dataset.link) === state.link);
    for (const item of panel.querySelectorAll(".reason")) item.setAttribute("aria-pressed", item.value === state.reason);
    for (const button of buttons) {
      button.setAttribute("aria-selected", button.value === state.tab);
      button.tabIndex = button.value === state.tab ? 0 : -1;
    }
    viewport.measure();
  });
  watch(["step", "tab"], () => state.tab === "steps" && showStep());
}

function onTabKey(event, buttons) {
  const here = buttons.indexOf(event.target);
  const there = { ArrowLeft: here - 1, ArrowRight: (here + 1) % buttons.length, Home: 0, End: -1 }[event.key];
  if (there === undefined || event.altKey || event.metaKey) return;
  buttons.at(there).focus();
  buttons.at(there).click();
  event.preventDefault();
}
