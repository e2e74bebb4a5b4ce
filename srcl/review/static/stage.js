// The photograph with its outlines: how it is shown, and what the mouse does on it.

import { bounds, circleAcross, contains, distance, handles, minus, nearestIndex, pull, within } from "./curves.js";

const GRIP_PIXELS = 12;
// The view at first is this many discs high.
const DISCS_IN_VIEW = 1.7;

function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

export class Stage {
  outlines = {}; // The `disc` and the `cup`; either may be null.
  chosen = { name: "cup", handle: null };
  look = { redFree: false, contrast: 0, bare: false, whole: false };
  canDraw = false;

  // `onEdit(outlines, isFinished)` hears of each movement of a drag.
  constructor(element, onEdit) {
    Object.assign(this, { element, onEdit, canvas: element.querySelector("canvas") });
    element.addEventListener("pointerdown", (event) => this.press(event));
    element.addEventListener("pointermove", (event) => this.move(event));
    element.addEventListener("lostpointercapture", () => this.release());
    element.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.picture) this.zoom(event.deltaY < 0 ? 1.12 : 1 / 1.12, this.pointOf(event));
    });
    new ResizeObserver(() => this.picture && this.fit()).observe(element);
  }

  show(picture, size, outlines) {
    Object.assign(this, { picture, size, outlines, drag: null, chosen: { name: "cup", handle: null } });
    Object.assign(this.look, { whole: false, bare: false });
    this.fit();
  }

  get room() {
    return [this.element.clientHeight, this.element.clientWidth];
  }

  get closeUp() {
    if (!this.outlines.disc) return bounds([[0, 0], this.size]);
    const { centre, size } = bounds(this.outlines.disc);
    return { centre, size: size.map((side) => side * DISCS_IN_VIEW) };
  }

  fit() {
    const { centre, size } = this.look.whole ? bounds([[0, 0], this.size]) : this.closeUp;
    this.centre = centre;
    this.scale = Math.min(...this.room.map((side, axis) => side / size[axis]));
    this.tone();
    this.paint();
  }

  zoom(factor, fixed = this.centre) {
    const whole = Math.min(...this.room.map((side, axis) => side / this.size[axis]));
    const scale = Math.min(Math.max(this.scale * factor, whole / 2), whole * 50);
    this.centre = fixed.map((value, axis) => value + ((this.centre[axis] - value) * this.scale) / scale);
    this.scale = scale;
    this.paint();
  }

  pan(step) {
    this.centre = minus(this.centre, step);
    this.paint();
  }

  // Returns [x, y] on the stage.
  onScreen(point, room = this.room) {
    return minus(point, this.centre).map((offset, axis) => offset * this.scale + room[axis] / 2).reverse();
  }

  pointOf({ clientX, clientY }) {
    const { top, left, height, width } = this.element.getBoundingClientRect();
    const offsets = [clientY - top - height / 2, clientX - left - width / 2];
    return offsets.map((offset, axis) => this.centre[axis] + offset / this.scale);
  }

  paint() {
    [this.canvas.height, this.canvas.width] = this.room.map((side) => side * devicePixelRatio);
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    context.drawImage(this.picture, ...this.onScreen([0, 0]), this.size[1] * this.scale, this.size[0] * this.scale);
    this.draw();
  }

  // Red-free is the green channel alone. Full contrast spreads the shades round the disc from black to white.
  tone() {
    const { redFree, contrast } = this.look;
    const ranges = contrast ? this.shadeRanges() : Array(3).fill([0, 1]);
    const rows = (redFree ? [1, 1, 1] : [0, 1, 2]).map((channel) => {
      const [black, white] = [contrast * ranges[channel][0], 1 - contrast * (1 - ranges[channel][1])];
      const gain = 1 / Math.max(white - black, 0.1);
      return [0, 0, 0, 0, -black * gain].with(channel, gain);
    });
    this.element.querySelector("feColorMatrix").setAttribute("values", [...rows.flat(), 0, 0, 0, 1, 0].join(" "));
    this.canvas.style.filter = redFree || contrast ? "url(#tone)" : "";
  }

  shadeRanges(side = 64) {
    const { centre, size } = this.closeUp;
    const context = new OffscreenCanvas(side, side).getContext("2d");
    context.scale(side / size[1], side / size[0]);
    context.drawImage(this.picture, size[1] / 2 - centre[1], size[0] / 2 - centre[0], this.size[1], this.size[0]);
    const { data } = context.getImageData(0, 0, side, side);
    return [0, 1, 2].map((channel) => {
      const shades = data.filter((_, i) => i % 4 === channel && data[i - channel + 3] === 255).sort();
      return [0.01, 0.999].map((share) => shades[Math.floor(share * shades.length)] / 255);
    });
  }

  get shown() {
    const { disc, cup } = this.outlines;
    return this.look.bare || !disc ? {} : { disc, ...(cup && { cup: within(cup, disc) }) };
  }

  draw() {
    const { shown, room } = this;
    const groups = Object.entries(shown).map(([name, curve]) => {
      const points = curve.map((point) => this.onScreen(point, room));
      const grips = handles(curve);
      const [[topX, top], [bottomX, bottom]] = [points[grips[0].index], points[grips[4].index]];
      const x = this.onScreen(bounds(shown.disc).high, room)[0] + (name === "disc" ? 64 : 30);
      const isChosen = name === this.chosen.name;
      const marks = grips.map(({ index, side }, number) => {
        const half = side ? 4.5 : 3.5;
        const look = { rx: side ? 1 : half, class: isChosen && number === this.chosen.handle ? "chosen" : "" };
        return shape("rect", { x: points[index][0] - half, y: points[index][1] - half, width: 2 * half, height: 2 * half, ...look });
      });
      return shape(
        "g",
        { class: name },
        shape("polygon", { points, class: "shadow" }),
        shape("polygon", { points }),
        shape("path", { d: `M${topX} ${top}H${x}M${bottomX} ${bottom}H${x}`, class: "guide" }),
        shape("path", { d: `M${x - 5} ${top}h10m-5 0V${bottom}m-5 0h10` }),
        shape("text", { x, y: name === "disc" ? top - 8 : bottom + 18 }, name),
        ...(isChosen ? marks : []),
      );
    });
    this.element.querySelector("#outlines").replaceChildren(...groups);
  }

  // What a drag from this point would take hold of; nothing stands for the photograph.
  targetAt(point) {
    if (!this.canDraw || this.look.bare) return null;
    const { shown } = this;
    if (!shown.disc) return { name: "disc", isNew: true };
    const isNear = (other) => distance(other, point) * this.scale < GRIP_PIXELS;
    const names = (this.chosen.name === "disc" ? ["disc", "cup"] : ["cup", "disc"]).filter((name) => shown[name]);
    if (!shown.cup && this.chosen.name === "cup" && contains(shown.disc, point)) return { name: "cup", isNew: true };
    for (const name of names) {
      const curve = shown[name];
      const index = nearestIndex(curve, point);
      const grip = handles(curve).find((each) => each.side && isNear(curve[each.index]));
      const isOnEdge = distance(curve[index], point) <= distance(curve[index], curve.at(index - 1)) / 2;
      if (grip || isOnEdge || isNear(curve[index])) return { name, grip: grip ?? { index } };
    }
    if (this.chosen.name === "disc" && contains(shown.disc, point)) return { name: "disc" };
    return shown.cup && contains(shown.cup, point) ? { name: "cup" } : null;
  }

  press(event) {
    if (!this.picture || event.button || event.target.closest("#done")) return;
    const from = this.pointOf(event);
    const target = this.targetAt(from);
    this.drag = { from, target, curve: target && this.shown[target.name] };
    if (target) this.chosen = { name: target.name, handle: null };
    this.element.setPointerCapture(event.pointerId);
  }

  move(event) {
    if (!this.picture) return;
    const point = this.pointOf(event);
    if (!this.drag) {
      const target = this.targetAt(point);
      const onEdge = ["ns-resize", "ew-resize"][target?.grip?.axis] ?? "pointer";
      this.element.style.cursor = !target ? "grab" : target.isNew ? "crosshair" : target.grip ? onEdge : "move";
      return;
    }
    const { from, target, curve } = this.drag;
    if (!target) return this.pan(minus(point, from));
    // A click that slips a little is no edit.
    this.drag.hasMoved ||= distance(point, from) * this.scale > (target.isNew ? GRIP_PIXELS : 2);
    if (!this.drag.hasMoved) return;
    const pulled = target.isNew ? circleAcross(from, point) : pull(curve, target.grip, minus(point, from));
    this.onEdit({ [target.name]: pulled }, false);
  }

  release() {
    const { hasMoved, target } = this.drag ?? {};
    this.drag = null;
    if (hasMoved && target.isNew) this.chosen.name = "cup";
    if (target) this.onEdit({}, true);
  }
}
