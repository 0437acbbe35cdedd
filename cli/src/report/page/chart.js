// What the charts share: canvases, the time axis, gestures and the tooltip.

const FONT = "11px system-ui, sans-serif";
const NARROW = 560;
const DRAG_THRESHOLD = 4;

const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/**
 * A subclass has `paint(context)` for its picture, and `describe(point)` for the lines of its
 * tooltip. Marks go on a second canvas, so that they can move without a repaint.
 */
class Chart {
  constructor(id, { footer = 0, isTall = false } = {}) {
    Object.assign(this, { box: byId(id), footer, isTall, pointers: new Map() });
    [this.picture, this.marks] = [0, 1].map(() => this.box.appendChild(element("canvas")));
    this.box.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.box.onpointerdown = (event) => this.press(event);
    this.box.onpointermove = (event) => this.move(event);
    this.box.onpointerup = (event) => this.release(event);
    this.box.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    this.box.onpointerleave = () => this.leave();
    this.box.ondblclick = () => zoomBoth(Infinity);
  }

  draw() {
    // On a narrow screen the axis labels lie over the picture.
    this.left = this.box.clientWidth < NARROW ? 0 : 104;
    this.width = Math.max(1, this.box.clientWidth - this.left);
    this.height = Math.max(1, this.box.clientHeight - this.footer);
    this.paint(this.cleared(this.picture));
    this.drawMarks();
  }

  /** A blank context in CSS pixels, whose origin is the corner of the plot. */
  cleared(canvas) {
    canvas.width = Math.round(this.box.clientWidth * devicePixelRatio);
    canvas.height = Math.round(this.box.clientHeight * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(this.left, 0);
    return Object.assign(context, { font: FONT, textBaseline: "middle" });
  }

  clip(context) {
    context.beginPath();
    context.rect(0, 0, this.width, this.height);
    context.clip();
  }

  x(time) {
    return ((time - view.time.from) / view.time.span) * this.width;
  }

  timeAt(x) {
    return clamp(Math.floor(view.time.from + (x / this.width) * view.time.span), 0, lastTime - 1);
  }

  /** Draws the failures and the cursor, and gives the context for more. */
  drawMarks() {
    const context = this.cleared(this.marks);
    this.clip(context);
    const column = (time) => Math.floor(clamp(this.x(time + 0.5), -9, this.width + 9));
    context.fillStyle = colourOf("ink");
    context.fillRect(column(view.cursor), 0, 1, this.height);
    context.fillStyle = colourOf("problem");
    for (const x of new Set(data.failures.map(column))) context.fillRect(x - 1, 0, 2, this.height);
    return context;
  }

  /** Writes a label of the vertical axis. */
  label(context, text, y) {
    const middle = clamp(y, 7, this.height - 7);
    if (this.left === 0) {
      context.fillStyle = `${colourOf("card")}d0`;
      context.fillRect(0, middle - 7, context.measureText(text).width + 6, 14);
    }
    context.fillStyle = colourOf("quiet");
    context.textAlign = this.left === 0 ? "left" : "right";
    context.fillText(text, this.left === 0 ? 3 : -8, middle, this.left === 0 ? 200 : this.left - 8);
  }

  point(event) {
    const { left, top } = this.box.getBoundingClientRect();
    return { x: event.clientX - left - this.left, y: event.clientY - top };
  }

  /** Zooms about `point`, and says whether that changed anything. */
  zoom(point, timeFactor, heightFactor) {
    const before = [view.time.span, view.height.span].join();
    view.time.zoom(timeFactor, clamp(point.x / this.width, 0, 1));
    if (this.isTall) view.height.zoom(heightFactor, clamp(1 - point.y / this.height, 0, 1));
    return before !== [view.time.span, view.height.span].join();
  }

  wheel(event) {
    const pixels = (event.deltaY || event.deltaX) * (event.deltaMode === 0 ? 1 : 30);
    // A touchpad's pinch arrives as small steps with Ctrl.
    const factor = Math.exp(clamp(pixels * (event.ctrlKey ? 0.01 : 0.003), -1, 1));
    const [time, height] = [event.altKey ? 1 : factor, event.shiftKey ? 1 : factor];
    const zoomed = this.zoom(this.point(event), time, height);
    // Once the whole trace is in view, the wheel scrolls the page.
    if (zoomed || factor < 1) event.preventDefault();
    if (zoomed) changed("window");
    this.hover(event);
  }

  press(event) {
    if (event.button !== 0) return;
    this.pointers.set(event.pointerId, this.point(event));
    this.isDragging = this.pointers.size > 1;
    if (event.isTrusted) this.box.setPointerCapture(event.pointerId);
    this.hover(event);
  }

  move(event) {
    const [from, to] = [this.pointers.get(event.pointerId), this.point(event)];
    if (!from) return this.hover(event);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    this.isDragging ||= distance(from, to) >= DRAG_THRESHOLD;
    if (!this.isDragging) return;
    const otherFinger = [...this.pointers.values()].find((point) => point !== from);
    if (otherFinger) {
      const factor = (distance(from, otherFinger) + 1) / (distance(to, otherFinger) + 1);
      this.zoom(otherFinger, factor, factor);
    } else {
      view.time.pan((from.x - to.x) / this.width);
      if (this.isTall) view.height.pan((to.y - from.y) / this.height);
    }
    this.pointers.set(event.pointerId, to);
    byId("tip").hidden = true;
    changed("window");
  }

  release(event) {
    if (this.pointers.delete(event.pointerId) && !this.isDragging) {
      view.cursor = this.timeAt(this.point(event).x);
      changed("cursor");
    }
  }

  hover(event) {
    const point = this.point(event);
    const lines = point.x < 0 || point.y > this.height ? [] : this.describe(point);
    if (lines.length === 0) return this.leave();
    const tip = byId("tip");
    tip.replaceChildren(...lines.map((line) => element("div", {}, line)));
    tip.hidden = false;
    const beside = (at, size, room) =>
      Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14);
    tip.style.left = `${beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`;
    tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
  }

  leave() {
    byId("tip").hidden = true;
    this.drawMarks();
  }
}
