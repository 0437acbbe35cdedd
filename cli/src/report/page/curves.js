// The charts above the map: live against reserved bytes, and what moved when.

/** The power of two that cuts `span` into at most `parts`. */
const binaryStep = (span, parts) => 2 ** Math.max(0, Math.ceil(Math.log2(span / parts)));
const tickText = (bytes) => roughly(bytes).replace(/(\.\d*[1-9])0* |\.0+ /, "$1 ");

class Curves extends Chart {
  constructor() {
    super("curves", { footer: 8 });
    this.ceiling = 1.08 * Math.max(1, Number(data.peak), Number(data.peakReserved));
  }

  y(bytes) {
    return (1 - bytes / this.ceiling) * this.height;
  }

  paint(context) {
    context.save();
    this.clip(context);
    this.area(context, reserved, colourOf("reserved"), colourOf("other"));
    this.area(context, live, `${colourOf("info")}38`, colourOf("info"));
    context.restore();
    const step = binaryStep(this.ceiling, 4);
    for (let bytes = 0; bytes < this.ceiling; bytes += step) {
      context.fillStyle = `${colourOf("other")}40`;
      context.fillRect(0, Math.round(this.y(bytes)), this.width, 1);
      this.label(context, tickText(bytes), this.y(bytes));
    }
  }

  /** Each column of pixels shows the most that it covers, so that no peak is lost. */
  area(context, steps, fill, stroke) {
    if (steps.length === 0) return;
    const path = new Path2D();
    path.moveTo(-2, this.height + 2);
    let index = stepAt(steps, view.time.from);
    for (let column = 0; column < this.width; column++) {
      while (steps[index + 1] && this.x(steps[index + 1].time) <= column) index++;
      let most = steps[index]?.bytes ?? 0;
      while (steps[index + 1] && this.x(steps[index + 1].time) < column + 1 - 1e-6) {
        most = Math.max(most, steps[++index].bytes);
      }
      path.lineTo(column === 0 ? -2 : column, this.y(most));
      path.lineTo(column + 1 >= this.width ? column + 3 : column + 1, this.y(most));
    }
    path.lineTo(this.width + 2, this.height + 2);
    Object.assign(context, {
      fillStyle: fill,
      strokeStyle: stroke,
      lineWidth: 1.25,
      lineJoin: "round",
    });
    context.fill(path);
    context.stroke(path);
  }

  describe(point) {
    const time = this.timeAt(point.x);
    const at = (steps) => bothWays(steps[stepAt(steps, time)]?.exact ?? 0);
    const held = reserved.length > 0 ? [`${data.reservedName} ${at(reserved)}`] : [];
    return [timeText(time), `live ${at(live)}`, ...held];
  }
}

const ROW_HEIGHT = 15;
const ROW_COLOURS = {
  "to device": "hue-0",
  "to host": "hue-1",
  cache: "hue-5",
  prefetch: "hue-2",
  eviction: "hue-3",
  wait: "other",
};

class Activity extends Chart {
  constructor() {
    super("activity", { footer: 8 });
    const marks = data.activity.map(([time, row, buffer, bytes]) => ({
      time,
      row,
      buffer: buffers[buffer],
      bytes,
    }));
    this.rows = Object.entries(ROW_COLOURS)
      .map(([name, colour]) => ({ name, colour, marks: marks.filter((mark) => mark.row === name) }))
      .filter((row) => row.marks.length > 0);
    this.box.style.height = `${this.rows.length * ROW_HEIGHT + this.footer}px`;
  }

  paint(context) {
    const width = clamp(this.width / view.time.span - 1, 1, 6);
    this.rows.forEach(({ name, colour, marks }, index) => {
      const visible = marks.slice(
        stepAt(marks, view.time.from - 0.5) + 1,
        stepAt(marks, view.time.to) + 1,
      );
      const chosen = view.chosen ? visible.filter((mark) => view.chosen.has(mark.buffer)) : visible;
      for (const [some, tint] of [
        [view.chosen ? visible : [], "faded"],
        [chosen, colour],
      ]) {
        context.fillStyle = colourOf(tint);
        for (const x of new Set(
          some.map((mark) => Math.round(this.x(mark.time + 0.5) - width / 2)),
        )) {
          context.fillRect(x, index * ROW_HEIGHT + 2, width, ROW_HEIGHT - 4);
        }
      }
      this.label(context, name, (index + 0.5) * ROW_HEIGHT);
    });
  }

  describe(point) {
    const { name, marks = [] } = this.rows[Math.floor(point.y / ROW_HEIGHT)] ?? {};
    const before = stepAt(marks, this.timeAt(point.x));
    const isNear = (mark) => mark && Math.abs(this.x(mark.time + 0.5) - point.x) < 6;
    const mark = [marks[before], marks[before + 1]].find(isNear);
    if (!mark) return [];
    const what = name === "wait" ? name : `${name}: ${bothWays(mark.bytes)}`;
    return [what, ...(mark.buffer ? [nameOf(mark.buffer)] : []), timeText(mark.time)];
  }
}
