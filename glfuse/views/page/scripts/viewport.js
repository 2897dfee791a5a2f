// Panning, zooming, and the map of the whole graph.

const canvas = byId("canvas");
const viewport = (() => {
  const MARGIN = 32;
  const MAP_WIDTH = 56;
  const GAP = 10;
  const LEAST_READABLE = 0.65;
  const DRAG_SLOP = 4;
  let [worldWidth, worldHeight] = data.size;
  const view = { x: 0, y: 0, scale: 1 };
  const minimap = byId("minimap");
  const mapScale = { x: 1, y: 1 };
  let size = [canvas.clientWidth, canvas.clientHeight];

  const fittingScale = ([width, height] = size) => Math.min((width - MARGIN) / worldWidth, (height - MARGIN) / worldHeight, 1.25);

  function apply() {
    // Some of the graph always stays in sight.
    view.x = clamp(view.x, MARGIN - worldWidth * view.scale, size[0] - MARGIN);
    view.y = clamp(view.y, MARGIN - worldHeight * view.scale, size[1] - MARGIN);
    byId("world").setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.scale})`);
    canvas.classList.toggle("far", view.scale < 0.3);
    Object.assign(byId("window").style, {
      left: `${(-view.x / view.scale) * mapScale.x}px`,
      top: `${(-view.y / view.scale) * mapScale.y}px`,
      width: `${(size[0] / view.scale) * mapScale.x}px`,
      height: `${(size[1] / view.scale) * mapScale.y}px`,
    });
  }

  function centreOn(x, y, scale = view.scale) {
    Object.assign(view, { scale, x: size[0] / 2 - x * scale, y: size[1] / 2 - y * scale });
    apply();
  }

  function pan(across, down) {
    view.x += across;
    view.y += down;
    apply();
  }

  function zoom(factor, x = size[0] / 2, y = size[1] / 2) {
    const ratio = clamp(view.scale * factor, Math.min(fittingScale(), 0.2), 3) / view.scale;
    view.scale *= ratio;
    pan((x - view.x) * (1 - ratio), (y - view.y) * (1 - ratio));
  }

  const fit = () => centreOn(worldWidth / 2, worldHeight / 2, fittingScale());

  function isInSight([x, y, width, height]) {
    const [left, top] = [view.x + x * view.scale, view.y + y * view.scale];
    const [right, bottom] = [left + width * view.scale, top + height * view.scale];
    return left >= 0 && right <= size[0] && top >= 0 && bottom <= size[1];
  }

  /** Centres a box, smaller if it has no room at this scale. */
  function bringIntoSight([x, y, width, height], scale) {
    const room = Math.min((size[0] - 2 * GAP) / width, (size[1] - 2 * GAP) / height);
    centreOn(x + width / 2, y + height / 2, clamp(room, LEAST_READABLE, scale));
  }

  /** Brings these cards into sight, or the first of them if they lie far apart. */
  function reveal(numbers) {
    const boxes = numbers.map((number) => cards[number].box);
    const isReadable = view.scale >= LEAST_READABLE;
    if (!boxes.length || (isReadable && boxes.every(isInSight))) return;
    const scale = isReadable ? view.scale : 1;
    const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
    const [right, bottom] = [0, 1].map((axis) => largest(boxes.map((box) => box[axis] + box[axis + 2])));
    bringIntoSight([left, top, right - left, bottom - top], scale);
    if (view.scale < scale || !isInSight(boxes[0])) bringIntoSight(boxes[0], scale);
  }

  /** All of a small graph; of a large one, the part in focus or else its first dispatch, at full size. */
  function open() {
    if (fittingScale() >= LEAST_READABLE) return fit();
    const [x, y, width, height] = cards[cardsInFocus()[0] ?? dispatchCards[0] ?? 0].box;
    const reach = Math.min(size[1] / 2 - 2 * GAP, worldHeight / 2);
    centreOn(worldWidth < size[0] ? worldWidth / 2 : x + width / 2, clamp(y + height / 2, reach, worldHeight - reach), 1);
  }

  /** The graph has another layout now. */
  function setWorld(worldSize) {
    [worldWidth, worldHeight] = worldSize;
    drawMap();
    open();
  }

  function drawMap() {
    // By the room that the two share, or the map's own width could decide whether it is shown.
    minimap.hidden = fittingScale([byId("view").clientWidth - MAP_WIDTH, size[1]]) >= LEAST_READABLE;
    size = [canvas.clientWidth, canvas.clientHeight];
    const picture = minimap.firstElementChild;
    const [width, height] = [minimap.clientWidth, minimap.clientHeight];
    Object.assign(picture, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(mapScale, { x: width / worldWidth, y: height / worldHeight });
    const pen = picture.getContext("2d");
    const colour = (name) => getComputedStyle(minimap).getPropertyValue(name);
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [plain, onGpu] = [colour("--outline"), colour(state.overlay === "place" ? "--accent" : "--outline")];
    for (const card of cards) {
      const [x, y, w, h] = card.box;
      pen.fillStyle = card.kind === "dispatch" ? onGpu : plain;
      pen.fillRect(x * mapScale.x, y * mapScale.y, Math.max(w * mapScale.x, 1), Math.max(h * mapScale.y, 1));
    }
    for (const { box, findings } of cards.filter((card) => card.findings.length)) {
      pen.fillStyle = colour(findings[0].kind === "finding" ? "--bad" : "--warn");
      pen.beginPath();
      pen.arc((box[0] + box[2] / 2) * mapScale.x, (box[1] + box[3] / 2) * mapScale.y, 4, 0, 2 * Math.PI);
      pen.fill();
    }
    apply();
  }

  const pointers = new Map();
  let dragged = 0;
  const graph = byId("graph");
  graph.addEventListener("pointerdown", (event) => {
    if (event.button === 0) pointers.set(event.pointerId, event);
    dragged = 0;
  });
  addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    pointers.set(event.pointerId, event);
    dragged += Math.hypot(event.clientX - last.clientX, event.clientY - last.clientY);
    if (!other) return pan(event.clientX - last.clientX, event.clientY - last.clientY);
    const spread = (finger) => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
    zoom(spread(event) / spread(last), ...placeOf(other));
  });
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, (event) => pointers.delete(event.pointerId));
  }
  graph.addEventListener("click", (event) => dragged > DRAG_SLOP && event.stopImmediatePropagation(), true);

  function placeOf(event, element = canvas) {
    const { left, top } = element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  function onWheel(event) {
    event.preventDefault();
    hideTooltip();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (!event.ctrlKey && !event.metaKey) pan(-event.deltaX * unit, -event.deltaY * unit);
    else zoom(Math.exp(clamp(-event.deltaY * unit, -30, 30) / 100), ...placeOf(event));
  }
  canvas.addEventListener("wheel", onWheel, { passive: false });

  function onMap(event) {
    if (event.buttons !== 1) return;
    minimap.setPointerCapture(event.pointerId);
    const [x, y] = placeOf(event, minimap);
    centreOn(x / mapScale.x, y / mapScale.y, view.scale < LEAST_READABLE ? 1 : view.scale);
  }
  minimap.addEventListener("pointerdown", onMap);
  minimap.addEventListener("pointermove", onMap);

  /** Keeps the middle of the view where it is when the canvas changes its size. */
  function measure() {
    const [width, height] = size;
    size = [canvas.clientWidth, canvas.clientHeight];
    if (size[0] === width && size[1] === height) return;
    pan((size[0] - width) / 2, (size[1] - height) / 2);
    drawMap();
    if (!width || !height || fittingScale() >= LEAST_READABLE) open();
    reveal(cardsInFocus());
  }
  new ResizeObserver(measure).observe(canvas);

  byId("zoom-in").onclick = () => zoom(1.3);
  byId("zoom-out").onclick = () => zoom(1 / 1.3);
  byId("fit").onclick = fit;
  return { pan, zoom, fit, reveal, setWorld, measure, drawMap, fullSize: () => zoom(1 / view.scale) };
})();
