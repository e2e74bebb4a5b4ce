// Sorts, filters and pages the cards. A card's markup was escaped when the report was written;
// the fields of `rows` are users' text, and reach the page through textContent alone.
"use strict";

const { folder, parts, rows } = JSON.parse(document.getElementById("rows").textContent);
const list = document.getElementById("list");
const main = list.querySelector("main");
const controls = document.getElementById("controls");
const fields = controls.elements;
const pagers = [list.querySelector(".pager")];
pagers.push(list.appendChild(pagers[0].cloneNode(true)));

const cardsInPage = new Map([...main.children].map((card) => [Number(card.dataset.row), card]));
const loadedCards = new Map();
const loadedParts = new Map();
const names = new Intl.Collator(undefined, { numeric: true });
const patients = new Map();
let chosen = rows; // Rows or, by patient, lists of rows.
let page = 0;
let latestDrawing = 0;

rows.forEach((row, number) => {
  row.number = number;
  row.search = `${row.file}\n${row.search}`.toLowerCase();
  // A row without a patient stands alone.
  const patient = row.visit?.patient ?? row;
  if (!patients.has(patient)) patients.set(patient, []);
  row.ofPatient = patients.get(patient);
  row.ofPatient.push(row);
});

const FILTERS = {
  all: () => true,
  graded: (row) => row.grade !== null,
  refer: (row) => row.refer === 1 && !row.ungradable,
  spared: (row) => row.refer === 0,
  warned: (row) => row.warned,
  changed: (row) => row.changed,
  reviewed: (row) => row.reviewed,
  ungradable: (row) => row.ungradable,
  failed: (row) => row.grade === null && !row.ungradable,
};

// Rows without the value come last, in either direction.
const by = (key, sign) => (a, b) => (a[key] === null) - (b[key] === null) || sign * (a[key] - b[key]);
const ORDERS = {
  given: by("number", 1),
  highest: by("grade", -1),
  lowest: by("grade", 1),
  chance: (a, b) => by("chance", -1)(a, b) || by("grade", -1)(a, b),
  difference: by("difference", -1),
  file: (a, b) => names.compare(a.file, b.file),
};

// Each part's file calls this.
window.receiveCards = (cards) => {
  for (const [number, markup] of Object.entries(cards)) loadedCards.set(Number(number), markup);
};

function loadPart(part) {
  if (!loadedParts.has(part)) {
    const script = document.createElement("script");
    script.src = `${folder}${parts[part]}.js`;
    loadedParts.set(part, new Promise((done) => { script.onload = script.onerror = done; }));
    document.head.append(script);
  }
  return loadedParts.get(part);
}

async function cardOf(row) {
  if (row.part === null) return cardsInPage.get(row.number);
  await loadPart(row.part);
  if (!loadedCards.has(row.number)) return cardWithoutPart(row);
  const holder = document.createElement("template");
  holder.innerHTML = loadedCards.get(row.number);
  return holder.content.firstElementChild;
}

function cardWithoutPart(row) {
  const card = document.getElementById("missing").content.firstElementChild.cloneNode(true);
  card.dataset.row = row.number;
  card.querySelector("h3 bdi").textContent = row.file;
  card.querySelector(".grade").textContent = row.shown ?? "Not graded";
  card.querySelector(".refer").hidden = row.refer !== 1;
  return card;
}

function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...children);
  return made;
}

// Every close-up frames its disc alike, so the visits are at one scale whatever the camera.
async function visitOf(row) {
  const frame = (await cardOf(row)).querySelector(".frame")?.cloneNode(true) ?? "";
  const grade = element("button", "link", row.shown ?? (row.ungradable ? "Ungradable" : "Not graded"));
  grade.dataset.open = row.number;
  grade.title = row.file;
  const change = element("span", row.changed ? "badge check" : "quiet", row.change ?? "", row.changed ? " changed" : "");
  const badges = [row.refer === 1 && element("span", "badge refer", "Refer"), row.reviewed && element("span", "badge reviewed", "Reviewed")];
  return element("figure", "", frame, element("div", "title", grade, change, ...badges.filter(Boolean)));
}

async function cardOfPatient(own) {
  if (!own[0].visit) return cardOf(own[0]);
  const figures = new Map(await Promise.all(own.map(async (row) => [row, await visitOf(row)])));
  const days = new Map(own.map(({ visit }) => [visit.place, visit.day]).sort((a, b) => a[0] - b[0]));
  const table = element("table", "", element("tr", "", element("td", ""), ...[...days.values()].map((day) => element("th", "", day))));
  for (const [eye, title] of [["right", "Right eye"], ["left", "Left eye"], [null, ""]]) {
    const ofEye = own.filter(({ visit }) => visit.eye === eye);
    const cell = (place) => element("td", "", ...ofEye.filter(({ visit }) => visit.place === place).map((row) => figures.get(row)));
    if (ofEye.length) table.append(element("tr", "", element("th", "", title), ...[...days.keys()].map(cell)));
  }
  return element("article", "card patient", element("h3", "", "Patient ", element("bdi", "", own[0].visit.name)), table);
}

function choose() {
  const words = fields.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [from, to] = [fields.from.valueAsNumber, fields.to.valueAsNumber];
  // The grade is compared as it is shown, so that "from 0.70" holds every card that says 0.70.
  const inRange = (row) =>
    row.shown === null ? isNaN(from) && isNaN(to) : !(row.shown < from || row.shown > to);
  chosen = rows
    .filter(FILTERS[fields.show.value])
    .filter((row) => inRange(row) && words.every((word) => row.search.includes(word)))
    .sort(ORDERS[fields.sort.value]);
  if (fields.patients?.checked) chosen = [...new Set(chosen.map((row) => row.ofPatient))];
}

async function draw(wantedPage) {
  const size = Number(fields.size.value);
  const nPages = Math.max(1, Math.ceil(chosen.length / size));
  page = Math.min(Math.max(Math.floor(wantedPage) || 0, 0), nPages - 1);
  const shown = chosen.slice(page * size, (page + 1) * size);
  const [first, last, total] = [page * size + 1, page * size + shown.length, chosen.length].map(
    (number) => number.toLocaleString("en"),
  );
  for (const pager of pagers) {
    pager.querySelector("output").value = shown.length ? `${first} to ${last} of ${total}` : "Nothing matches";
    pager.querySelector("input").value = page + 1;
    pager.querySelector("span").textContent = nPages;
    pager.querySelector("[data-step='-1']").disabled = page === 0;
    pager.querySelector("[data-step='1']").disabled = page === nPages - 1;
    pager.classList.toggle("single", nPages === 1);
  }
  const drawing = ++latestDrawing;
  main.ariaBusy = "true";
  const cards = await Promise.all(shown.map(fields.patients?.checked ? cardOfPatient : cardOf));
  if (drawing !== latestDrawing) return;
  main.replaceChildren(...cards);
  main.ariaBusy = "false";
}

function refresh() {
  choose();
  return draw(0);
}

function resetFilters(show) {
  fields.search.value = fields.from.value = fields.to.value = "";
  fields.show.value = show;
}

controls.addEventListener("submit", (event) => event.preventDefault());
controls.addEventListener("input", ({ target }) => {
  if (target === fields.outlines) main.classList.toggle("bare", !target.checked);
  else refresh();
});

for (const pager of pagers) {
  pager.hidden = false;
  pager.querySelector("input").addEventListener("change", ({ target }) => draw(target.value - 1));
}

document.addEventListener("click", async ({ target }) => {
  const { step, show, open } = target.closest("button")?.dataset ?? {};
  if (step) {
    await draw(page + Number(step));
    if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  } else if (show) {
    resetFilters(show);
    if (fields.patients) fields.patients.checked = show === "changed";
    if (show === "refer") fields.sort.value = "chance";
    await refresh();
    list.scrollIntoView();
  } else if (open) {
    resetFilters("all");
    if (fields.patients) fields.patients.checked = false;
    choose();
    await draw(chosen.indexOf(rows[open]) / fields.size.value);
    main.querySelector(`[data-row="${open}"]`)?.scrollIntoView();
  }
});

controls.hidden = false;
refresh();
