// Address against time. Blocks are written straight into pixels, since a call to the canvas for
// each of tens of thousands is too slow for a frame.

const SHADES = [0, 0.12, 0.24];
const PENDING_SHADE = 0.62;
/** How far from a thin block the pointer may be, in pixels. */
const REACH = 3;
const ROLES = {
  internal: "the memory's own: a host half, staging or scratch",
  planned: "from a plan, inside its arena",
  unseen: "its allocation is missing from the trace",
};

/** A colour as one pixel, moved by `amount` towards the background. */
function pixel(name, amount = 0) {
  const channels = (colour) =>
    [1, 3, 5].map((at) => parseInt(colourOf(colour).slice(at, at + 2), 16));
  const [own, ground] = [channels(name), channels("card")];
  const mixed = own.map((channel, at) => channel + (ground[at] - channel) * amount);
  return new Uint32Array(Uint8ClampedArray.of(...mixed, 255).buffer)[0];
}

/** Every block gets a pixel, and a large one gives one up to show its edge. */
const trimmed = (pixels) => (pixels > 4 ? pixels - 1 : Math.max(pixels, 1));

class AddressMap extends Chart {
  constructor() {
    super("map", { footer: 22, isTall: true });
    this.box.onkeydown = (event) => this.key(event);
  }

  y(height) {
    return (1 - (height - view.height.from) / view.height.span) * this.height;
  }

  paint(context) {
    context.putImageData(this.raster(), Math.round(this.left * devicePixelRatio), 0);
    context.save();
    this.clip(context);
    this.nameBlocks(context);
    this.divideBands(context);
    context.restore();
    this.addressAxis(context);
    this.timeAxis(context);
    // A finger scrolls the page until there is something to pan to.
    this.box.style.touchAction = view.height.isWhole ? "pan-y" : "none";
  }

  raster() {
    const [width, height] = [this.width, this.height].map((size) =>
      Math.ceil(size * devicePixelRatio),
    );
    if (this.image?.width !== width || this.image.height !== height) {
      this.image = new ImageData(width, height);
    }
    const pixels = new Uint32Array(this.image.data.buffer).fill(0);
    const { from: earliest, to: latest, span: duration } = view.time;
    const { from: lowest, to: highest, span: bytes } = view.height;
    const column = (time) => clamp(Math.round(((time - earliest) / duration) * width), 0, width);
    const row = (level) => clamp(Math.round(((highest - level) / bytes) * height), 0, height);
    const fill = ({ bottom, top }, start, end, colour) => {
      if (end <= earliest || start >= latest || top <= lowest || bottom >= highest) return;
      const left = Math.min(column(start), width - 1);
      const upper = Math.min(row(top), height - 1);
      const across = trimmed(column(end) - left);
      const down = trimmed(row(bottom) - upper);
      for (let at = upper * width + left, rows = down; rows > 0; rows--, at += width) {
        if (across === 1) pixels[at] = colour;
        else pixels.fill(colour, at, at + across);
      }
    };

    const [held, faded] = [pixel("reserved"), pixel("faded")];
    for (const region of regions) fill(region, region.start, region.end, held);
    if (view.chosen) for (const stay of stays) fill(stay, stay.start, stay.end, faded);
    const tints = {};
    for (const stay of stays) {
      const { buffer, start, end } = stay;
      if (view.chosen && !view.chosen.has(buffer)) continue;
      const tint = (tints[buffer.colour] ??= [...SHADES, PENDING_SHADE].map((by) =>
        pixel(buffer.colour, by),
      ));
      if (buffer.upper < end) fill(stay, buffer.upper, end, tint[SHADES.length]);
      fill(stay, start, Math.min(end, buffer.upper), tint[stay.shade]);
    }
    return this.image;
  }

  /** A stay's box, cut to just beyond the plot. */
  bounds({ start, end, bottom, top }) {
    const [left, right] = [start, end].map((time) => clamp(this.x(time), -2, this.width + 2));
    const [upper, lower] = [top, bottom].map((level) => clamp(this.y(level), -2, this.height + 2));
    return { left, upper, width: right - left, height: lower - upper };
  }

  nameBlocks(context) {
    const [shortest, thinnest] = [
      (24 * view.time.span) / this.width,
      (14 * view.height.span) / this.height,
    ];
    Object.assign(context, { fillStyle: "#0b0e13", textAlign: "center" });
    for (const stay of stays) {
      if (stay.top - stay.bottom < thinnest || stay.end - stay.start < shortest) continue;
      if (view.chosen && !view.chosen.has(stay.buffer)) continue;
      const box = this.bounds({ ...stay, end: Math.min(stay.end, stay.buffer.upper) });
      const name = stay.buffer.label ?? (stay.buffer.role ? "" : stay.buffer.id);
      if (box.height >= 14 && box.width >= 24 && context.measureText(name).width + 8 < box.width) {
        context.fillText(name, box.left + box.width / 2, box.upper + box.height / 2);
      }
    }
  }

  /** A dashed line marks where unused addresses are cut out, and a solid one a new space. */
  divideBands(context) {
    Object.assign(context, { strokeStyle: colourOf("quiet"), textAlign: "left" });
    data.bands.forEach((band, index) => {
      const [bottom, top] = [this.y(band.bottom), this.y(band.top)];
      if (top > this.height || bottom < 0) return;
      if (index > 0 && bottom <= this.height) {
        context.setLineDash(data.bands[index - 1].space === band.space ? [3, 3] : []);
        context.stroke(new Path2D(`M0 ${Math.round(bottom) + 0.5} H${this.width}`));
      }
      if (band.space && data.bands[index + 1]?.space !== band.space) {
        const [y, width] = [Math.max(top, 0), context.measureText(band.space).width + 10];
        const x = this.left === 0 ? this.width - width : 0;
        context.fillStyle = `${colourOf("card")}e0`;
        context.fillRect(x, y, width, 15);
        context.fillStyle = colourOf("ink");
        context.fillText(band.space, x + 5, y + 8);
      }
    });
  }

  addressAxis(context) {
    const step = BigInt(binaryStep(view.height.span, this.height / 45));
    let lastY = Infinity;
    const put = (address, y) => {
      if (y < -1 || y > this.height + 1 || lastY - y < 22) return;
      const isRound = !data.hasAddresses && address < 64n * step;
      this.label(context, isRound ? tickText(address) : addressText(address), (lastY = y));
    };
    for (const band of data.bands) {
      const base = BigInt(band.address);
      put(base, this.y(band.bottom));
      const skipped = BigInt(Math.floor(Math.max(0, view.height.from - band.bottom)));
      const end = Math.min(band.top, view.height.to);
      const level = (address) => band.bottom + Number(address - base);
      for (let at = ((base + skipped) / step + 1n) * step; level(at) < end; at += step) {
        put(at, this.y(level(at)));
      }
    }
  }

  timeAxis(context) {
    const room = context.measureText(data.times.at(-1)).width + 60;
    const least = Math.max(1, (view.time.span * room) / this.width);
    const step = [1, 2, 5, 10]
      .map((n) => n * 10 ** Math.floor(Math.log10(least)))
      .find((n) => n >= least);
    Object.assign(context, { fillStyle: colourOf("quiet"), textAlign: "left" });
    for (let time = Math.ceil(view.time.from / step) * step; time < view.time.to; time += step) {
      const [x, text] = [Math.round(this.x(time)), data.times[time]];
      context.fillRect(x, this.height, 1, 6);
      if (x + 4 + context.measureText(text).width < this.width)
        context.fillText(text, x + 4, this.height + 11);
    }
    context.textAlign = "right";
    if (this.left > 0) context.fillText(data.clock, -8, this.height + 11);
  }

  /** The stay under `point`, or else the nearest within reach. */
  find(point) {
    const [timeScale, heightScale] = [this.width / view.time.span, this.height / view.height.span];
    const time = view.time.from + point.x / timeScale;
    const level = view.height.to - point.y / heightScale;
    let [found, nearest] = [undefined, REACH];
    for (const stay of stays) {
      const across = Math.max(stay.start - time, time - stay.end) * timeScale;
      const away = Math.max(
        across,
        Math.max(stay.bottom - level, level - stay.top) * heightScale,
        0,
      );
      if (away <= nearest) [found, nearest] = [stay, away];
    }
    return found;
  }

  describe(point) {
    const stay = this.find(point);
    if (!stay) return [];
    const { left, upper, width, height } = this.bounds(stay);
    const context = Object.assign(this.drawMarks(), {
      strokeStyle: colourOf("ink"),
      lineWidth: 1.5,
    });
    context.strokeRect(left, upper, width, height);
    const { buffer } = stay;
    return [
      nameOf(buffer),
      buffer.role !== "unseen" && bothWays(buffer.size),
      `${buffer.label === undefined ? "" : `block ${buffer.id} `}at ${addressText(stay.address)}`,
      `${data.clock} ${lifetimeText(buffer)}`,
      buffer.upper < stay.end && `held for the device until ${data.times[stay.end]}`,
      ROLES[buffer.role],
    ].filter(Boolean);
  }

  key(event) {
    const pan = (axis, fraction) => () => {
      axis.pan(fraction);
      changed("window");
    };
    const action = {
      "+": () => zoomBoth(0.5),
      "=": () => zoomBoth(0.5),
      "-": () => zoomBoth(2),
      0: () => zoomBoth(Infinity),
      ArrowLeft: pan(view.time, -0.2),
      ArrowRight: pan(view.time, 0.2),
      ArrowDown: pan(view.height, -0.2),
      ArrowUp: pan(view.height, 0.2),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
