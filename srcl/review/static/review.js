// The queues, the reviewer's edits and their saving. Users' text reaches the page as text nodes alone.

import { bounds, circle, handles, pull, verticalRatio, within } from "./curves.js";
import { Stage } from "./stage.js";

const LISTED_AROUND = 100;
const FETCHED_AHEAD = 2;
const PAINTING_MS = 50;
// An arrow key moves an outline by this share of the disc's height.
const KEY_STEP = 0.005;

const $ = (selector) => document.querySelector(selector);
const button = (key) => $(`button[data-key="${key}"]`);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

let study; // What the server says of the table, and of this reviewer's work on it.
let step; // "calibrate" or "check".
let entry; // The queue's entry that is on view, if any.
let eye; // What the server says of it.
let edit; // { disc, cup, typed, ungradable, note }
let history; // The finished edits of this eye, and the place among them.
let place;
let drafting = Promise.resolve();
let isOnDisk = true;
const fetched = new Map();
const stage = new Stage($("#stage"), (outlines, isFinished) =>
  change(isFinished ? {} : { ...outlines, typed: "", ungradable: false }, isFinished),
);

// The server

async function ask(path, body, reviewer = study?.reviewer) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const query = new URLSearchParams(reviewer && { reviewer });
  const response = await fetch(`${path}?${query}`, options).catch(() => {
    throw new Error("The server does not answer. Run srcl review again, and open its new link.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), answer);
  return answer;
}

function fetchEye({ id }) {
  if (!fetched.has(id)) {
    const picture = element("img", { src: `eyes/${id}/photograph` });
    const both = Promise.all([ask(`eyes/${id}`), picture.decode().then(() => picture, () => null)]);
    fetched.set(id, both);
    both.catch(() => fetched.delete(id));
  }
  return fetched.get(id);
}

function say(text, failed = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("failed", failed);
}

// One thing at a time, so that a second key press never acts on an eye that is not yet on view.
async function busily(work) {
  if (document.body.ariaBusy === "true" && study) return;
  document.body.ariaBusy = "true";
  try {
    await drafting;
    await work();
  } catch (error) {
    say(error.message, true);
  }
  document.body.ariaBusy = "false";
}

// The queues

function queue() {
  const wanted = $("#search").value.toLowerCase();
  const matches = ({ file, patient }) => `${file} ${patient ?? ""}`.toLowerCase().includes(wanted);
  return wanted ? study.queues[step].filter(matches) : study.queues[step];
}

const isReviewed = ({ id }) => id in study.reviewed;

function upcoming() {
  const entries = queue();
  const start = entries.indexOf(entry) + 1;
  return [...entries.slice(start), ...entries.slice(0, start)].filter((each) => !isReviewed(each));
}

async function start(reviewer) {
  study = await ask("study", null, reviewer);
  sessionStorage.reviewer = study.reviewer;
  fetched.clear();
  document.title = `${study.table}: srcl review`;
  document.body.classList.toggle("no-discs", !study.has_disc);
  $("#table").textContent = study.table;
  $("#quantity").textContent = study.quantity;
  $("#reviewer").value = study.reviewer;
  $("#classes").replaceChildren(
    ...study.classes.map(([grade, name]) => {
      const onclick = () => change({ typed: String(grade), ungradable: false });
      return element("button", { onclick }, name, ...(name === String(grade) ? [] : [" ", element("kbd", {}, grade)]));
    }),
  );
  await openStep(study.queues.calibrate.every(isReviewed) && study.queues.check.length ? "check" : "calibrate");
}

function openStep(name) {
  [step, entry, $("#search").value] = [name, null, ""];
  return open(upcoming()[0]);
}

function openBeside(offset) {
  const entries = queue();
  const wanted = entry ? entries[entries.indexOf(entry) + offset] : entries.at(Math.min(offset, 0));
  return wanted && open(wanted);
}

async function open(wanted) {
  if (wanted) {
    const [[found, picture], own] = await Promise.all([fetchEye(wanted), ask(`eyes/${wanted.id}/own`)]);
    if (!picture && !found.error) fetched.delete(wanted.id);
    if (own.review) study.reviewed[wanted.id] = own.grade;
    else delete study.reviewed[wanted.id]; // Another tab may have been at work.
    eye = { ...found, latest: own.latest, canBeSeen: Boolean(picture) };
    const blank = { disc: eye.disc, cup: eye.cup, typed: "", ungradable: false, note: "" };
    eye.saved = { ...blank, ...own.review };
    // Undo leads back through the saved review to what the model gave.
    history = [blank, eye.saved, own.draft ?? eye.saved].filter((each, i, all) => !same(each, all[i - 1]));
    [place, isOnDisk] = [history.length - 1, true];
    edit = history[place];
    stage.canDraw = study.has_disc && eye.canBeSeen;
    stage.show(picture ?? element("canvas", {}), eye.shape ?? [1, 1], edit);
  }
  entry = wanted;
  document.activeElement.blur();
  drawQueue();
  drawEye();
  const ahead = upcoming().filter((each) => each !== entry).slice(0, FETCHED_AHEAD);
  for (const id of fetched.keys()) if (![entry, ...ahead].some((each) => each?.id === id)) fetched.delete(id);
  // Fetching ahead would compete with painting this eye.
  const painted = new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, PAINTING_MS)));
  ahead.reduce((before, each) => before.then(() => fetchEye(each)).catch(() => {}), painted);
}

// Editing and saving

const isAsGiven = () => same([edit.disc, edit.cup], [eye.disc, eye.cup]);
const drawnCup = () => (isAsGiven() ? edit.cup : edit.disc && edit.cup && within(edit.cup, edit.disc));
const isSaved = () => isReviewed(entry) && same(edit, eye.saved);
const isAccepting = () => !edit.ungradable && !edit.typed && isAsGiven() && eye.grade !== null;

function currentGrade() {
  if (edit.ungradable) return null;
  if (edit.typed) return Number(edit.typed.replace(",", ".").trim() || NaN);
  if (isAccepting()) return eye.grade;
  return drawnCup() ? verticalRatio(drawnCup(), edit.disc) : null;
}

function change(values, isFinished = true) {
  if (!entry || document.body.ariaBusy === "true") return;
  edit = { ...edit, ...values };
  if (isFinished && !same(edit, history[place])) {
    history = [...history.slice(0, ++place), edit];
    keepDraft();
  }
  drawEye();
}

function goBack(offset) {
  if (!history[place + offset]) return;
  edit = history[(place += offset)];
  document.activeElement.blur();
  keepDraft();
  drawEye();
}

// Drafts go out in order. One that is overtaken while it waits is left out.
function keepDraft() {
  const [{ id }, draft] = [entry, edit];
  isOnDisk = false;
  drafting = drafting.then(async () => {
    if (draft !== history[place]) return;
    try {
      await ask(`eyes/${id}/draft`, { draft });
      isOnDisk = draft === history[place];
      if ($("#status").matches(".failed")) say("");
    } catch (error) {
      say(`Not saved. ${error.message}`, true);
    }
  });
}

async function send(review) {
  try {
    Object.assign(study, await ask(`eyes/${entry.id}/review`, { ...review, after: eye.latest }));
  } catch (error) {
    eye.latest = error.latest ?? eye.latest;
    throw new Error(`Not saved. ${error.message}`);
  }
}

async function save() {
  if (isSaved()) return open(upcoming()[0]);
  const grade = currentGrade();
  if (!eye.canBeSeen && !edit.ungradable) throw new Error(`Not saved. ${hint()}`);
  if (Number.isNaN(grade)) throw new Error(`Not saved. “${edit.typed}” is not a number.`);
  if (grade === null && !edit.ungradable) {
    throw new Error(study.has_disc ? "Outline the cup or type a grade first." : "Give a grade first.");
  }
  const isMeasured = !edit.ungradable && !edit.typed;
  await send({
    disc: edit.disc,
    cup: isMeasured ? drawnCup() : null,
    grade: edit.typed ? grade : null,
    ungradable: edit.ungradable,
    note: edit.note,
  });
  say(study.faults[0] ?? `Saved ${entry.file}: ${format(study.reviewed[entry.id])}`, study.faults.length > 0);
  if (!upcoming().length) $("#search").value = "";
  await open(upcoming()[0]);
}

async function withdraw() {
  await send({ withdrawn: true });
  say(`Withdrew your review of ${entry.file}`);
  await open(entry);
}

function choose(name, handle = null) {
  if (!stage.canDraw) return;
  if (!edit.disc) change({ disc: circle(stage.centre, Math.min(...stage.room) / stage.scale / 4) });
  if (name === "cup" && !stage.outlines.cup) {
    const { centre, size } = bounds(edit.disc);
    change({ cup: edit.cup ?? circle(centre, size[0] / 4), typed: "", ungradable: false });
  }
  stage.chosen = { name, handle };
  stage.look.bare = false;
  drawEye();
}

function nudge(direction, movesView) {
  const { name, handle } = stage.chosen;
  const curve = stage.shown[name];
  if (movesView || !curve) return stage.pan(direction.map((sign) => (-40 * sign) / stage.scale));
  const length = KEY_STEP * bounds(edit.disc).size[0];
  change({ [name]: pull(curve, handles(curve)[handle], direction.map((sign) => sign * length)), typed: "" });
}

function look(values) {
  Object.assign(stage.look, values);
  if ("whole" in values) stage.fit();
  stage.tone();
  drawEye();
}

// Drawing

function format(grade) {
  if (grade === null) return "ungradable";
  return study.classes.find(([value]) => value === grade)?.[1] ?? grade.toFixed(study.decimals);
}

function drawQueue() {
  for (const [name, entries] of Object.entries(study.queues)) {
    const count = entries.filter(isReviewed).length;
    $(`#${name}`).ariaPressed = name === step;
    $(`#${name} small`).textContent = `${count.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
    $(`#${name} progress`).value = count / (entries.length || 1);
  }
  const entries = queue();
  const first = Math.max(entries.indexOf(entry) - LISTED_AROUND, 0);
  const items = entries.slice(first, first + 2 * LISTED_AROUND).map((each) => {
    const [className, text] = isReviewed(each) ? ["reviewed", `✓ ${format(study.reviewed[each.id])}`] : [each.flag, each.flag ?? ""];
    const properties = { title: each.file, ariaCurrent: each === entry, onclick: () => leave(() => open(each)) };
    return element("li", properties, element("div", {}, element("bdi", {}, each.file)), element("span", { className }, text));
  });
  $("#list").replaceChildren(...items);
  $("#list [aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function drawEnd() {
  const goesOn = step === "calibrate" && !study.queues.check.every(isReviewed);
  $("#done h2").textContent = step === "calibrate" ? "Calibration is done" : "No eye is left to check";
  $("#done p").textContent = "Your reviews are saved. This command makes a model of your clinic from them:";
  $("#done code").textContent = study.command;
  $("#done button").hidden = !goesOn;
}

function hint() {
  if (!eye.canBeSeen) return eye.error ?? "The photograph could not be loaded.";
  if (!study.has_disc || edit.typed || edit.ungradable) return "";
  if (!edit.disc) return "Drag from the top of the disc to its bottom.";
  return edit.cup ? "" : "Drag from the top of the cup to its bottom, or type the ratio.";
}

function origin() {
  if (step === "calibrate") return "The model’s answer is hidden, so that your grade can measure its error.";
  if (eye.grade === null) return "The model gave no grade.";
  const interval = eye.low === null ? "" : `, likely ${format(eye.low)} to ${format(eye.high)}`;
  return `${eye.is_own ? "The model gave" : "The table has"} ${format(eye.grade)}${interval}.`;
}

function drawEye() {
  $("#done").hidden = Boolean(entry);
  $("#panel").inert = $("#tools").inert = !entry;
  if (!entry) return drawEnd();
  const grade = currentGrade();
  stage.outlines = { disc: edit.disc, cup: edit.typed || edit.ungradable ? null : edit.cup };
  stage.draw();
  $("#hint").textContent = hint();
  $("#file").textContent = entry.file;
  $("#whose").textContent = eye.facts.join(" · ");
  if (document.activeElement !== $("#grade")) $("#grade").value = edit.typed || (grade?.toFixed(study.decimals) ?? "");
  const isReferred = isAccepting() && !isSaved() ? eye.refer : grade !== null && grade >= (study.threshold ?? Infinity);
  $("#verdict").textContent = edit.ungradable ? "Ungradable" : isReferred ? "Refer" : "";
  $("#origin").textContent = origin();
  $("#note").value = edit.note;
  $("#note").placeholder = edit.ungradable ? "Why can it not be graded?" : "Note (M)";
  $("#action").textContent = isSaved() ? "Saved. Next" : isAccepting() ? "Accept" : "Save";
  $("#contrast").value = stage.look.contrast;
  [...$("#classes").children].forEach((each, i) => (each.ariaPressed = study.classes[i][0] === grade));
  const { redFree, bare, whole } = stage.look;
  const pressed = { r: redFree, h: bare, f: whole, u: edit.ungradable, d: stage.chosen.name === "disc", c: stage.chosen.name === "cup" };
  for (const [key, isPressed] of Object.entries(pressed)) button(key).ariaPressed = isPressed;
  const enabled = { z: place > 0, y: place < history.length - 1, w: isReviewed(entry) };
  for (const [key, isEnabled] of Object.entries(enabled)) button(key).disabled = !isEnabled;
  if ($("#panel").dataset.eye !== entry.id) drawEvidence();
}

function drawEvidence() {
  $("#panel").dataset.eye = entry.id;
  $("#warnings").replaceChildren(...eye.warnings.map((text) => element("li", {}, text)));
  $("#references").hidden = !eye.references.length;
  $("#references ol").replaceChildren(
    ...eye.references.map(({ grade, share, weight, name, thumbnail }) => {
      const picture = thumbnail ? [element("img", { src: `data:image/jpeg;base64,${thumbnail}`, alt: name })] : [];
      const size = element("span", { className: "quiet" }, `${weight < 0 ? "−" : ""}${Math.round(100 * share)}%`);
      return element("li", { title: name }, ...picture, element("b", {}, format(grade)), size);
    }),
  );
}

// Keys. A button does what its key does.

function leave(go) {
  return busily(() => (isOnDisk || confirm("Your edit of this eye is not saved. Leave it?")) && go());
}

const PAGE_KEYS = {
  p: () => leave(() => openBeside(-1)),
  n: () => leave(() => openBeside(1)),
  "[": () => leave(() => openStep("calibrate")),
  "]": () => leave(() => openStep("check")),
  "/": () => $("#search").focus(),
  "?": () => $("dialog").showModal(),
};
const EYE_KEYS = {
  enter: ({ repeat }) => repeat || busily(save),
  w: () => isReviewed(entry) && busily(withdraw),
  u: () => {
    change({ ungradable: !edit.ungradable, typed: "" });
    if (edit.ungradable) $("#note").focus();
  },
  m: () => $("#note").focus(),
  c: () => choose("cup"),
  d: () => choose("disc"),
  t: () => choose(stage.chosen.name, 0),
  b: () => choose(stage.chosen.name, 4),
  e: ({ shiftKey }) => choose(stage.chosen.name, ((stage.chosen.handle ?? -1) + (shiftKey ? 7 : 1)) % 8),
  arrowup: ({ shiftKey }) => nudge([-1, 0], shiftKey),
  arrowdown: ({ shiftKey }) => nudge([1, 0], shiftKey),
  arrowleft: ({ shiftKey }) => nudge([0, -1], shiftKey),
  arrowright: ({ shiftKey }) => nudge([0, 1], shiftKey),
  delete: () => {
    change({ cup: null, [stage.chosen.name]: null, typed: "" });
    if (!edit.disc) look({ whole: true });
  },
  z: ({ shiftKey }) => goBack(shiftKey ? 1 : -1),
  y: () => goBack(1),
  "+": () => stage.zoom(1.25),
  "-": () => stage.zoom(1 / 1.25),
  f: () => look({ whole: !stage.look.whole }),
  r: () => look({ redFree: !stage.look.redFree }),
  h: () => look({ bare: !stage.look.bare }),
  k: () => look({ contrast: ((Math.floor(2 * stage.look.contrast) + 1) % 3) / 2 }),
};
const OTHER_NAMES = { "=": "+", backspace: "delete", pageup: "p", pagedown: "n" };
const actionOf = (key) => PAGE_KEYS[key] ?? (entry && document.body.ariaBusy === "false" && EYE_KEYS[key]);

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = OTHER_NAMES[event.key.toLowerCase()] ?? event.key.toLowerCase();
  const isBrowsers = (event.ctrlKey || event.metaKey) && !event.altKey && !"zy".includes(key);
  if (isBrowsers || $("dialog").open || (key === "enter" && target.matches("button"))) return;
  if (target.matches("input")) {
    if (key === "escape" || (key === "enter" && target.id === "reviewer")) return target.blur();
    if (key === "enter" && target.id === "search") return leave(() => queue().length && open(queue()[0]));
    if (key !== "enter") return;
    target.blur();
  }
  if (/^[\d.,]$/.test(key) && entry) return $("#grade").focus();
  if (!actionOf(key)) return;
  event.preventDefault();
  actionOf(key)(event);
});

document.addEventListener("click", (event) => {
  const action = actionOf(event.target.closest("button")?.dataset.key);
  if (action) action(event);
});
// A button that kept the focus would take the next Enter for itself.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});

for (const [id, name] of [["#grade", "typed"], ["#note", "note"]]) {
  const also = name === "typed" ? { ungradable: false } : {};
  $(id).addEventListener("input", ({ target }) => change({ [name]: target.value, ...also }, false));
  $(id).addEventListener("blur", () => change({}));
}
$("#grade").addEventListener("focus", ({ target }) => target.select());
$("#contrast").addEventListener("input", ({ target }) => look({ contrast: target.valueAsNumber }));
$("#contrast").addEventListener("pointerup", ({ target }) => target.blur());
$("#search").addEventListener("input", drawQueue);
$("#reviewer").addEventListener("change", async ({ target }) => {
  await leave(() => start(target.value.trim() || study.reviewer));
  target.value = study.reviewer;
});
addEventListener("beforeunload", (event) => {
  if (entry && !(isOnDisk && same(edit, history[place]))) event.preventDefault();
});

busily(() => start(sessionStorage.reviewer));
