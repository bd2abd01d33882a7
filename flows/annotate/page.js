// Prompts and answers reach the page only as textContent or value, never as markup.
"use strict";

const STRENGTHS = { 1: "significantly_better", 2: "better", 3: "slightly_better", 4: "marginally_better" };
const POLL_MILLISECONDS = 2000;
const element = (id) => document.getElementById(id);

let batch = { title: "", pairs: [] };
let place = 0; // One past the last pair when there is nothing left to label.
let choice = "";
let edits = {}; // By side, so that a change of mind loses no typing.
let saving = false;

async function request(name, body) {
  try {
    const response = await fetch(name, body && { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    element("error").hidden = true;
    return response;
  } catch (error) {
    const cause = error instanceof TypeError ? "herder annotate is not running." : error.message;
    Object.assign(element("error"), { hidden: false, textContent: (body ? "Not saved: " : "") + cause });
    return null;
  }
}

function nextOpen() {
  const open = batch.pairs.flatMap((pair, index) => (pair.label ? [] : [index]));
  return open.find((index) => index > place) ?? open[0] ?? batch.pairs.length;
}

async function load() {
  const response = await request("batch");
  if (!response) return;
  const loaded = await response.json();
  if (batch.pairs[place]) return; // They have gone back to a pair meanwhile.
  batch = loaded;
  place = batch.pairs.length;
  open(nextOpen());
}

function open(index) {
  place = Math.max(0, Math.min(index, batch.pairs.length));
  const pair = batch.pairs[place];
  choice = pair?.label?.choice ?? "";
  edits = pair?.label?.edited ? { [choice]: pair.label.edited } : {};
  if (pair) {
    const turns = pair.tools ? [{ role: "tools", content: JSON.stringify(pair.tools) }, ...pair.prompt] : pair.prompt;
    const text = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, dir: "auto" });
    element("prompt").replaceChildren(...turns.flatMap((turn) => [text("h2", turn.role), text("p", turn.content)]));
    element("text-a").textContent = pair.a;
    element("text-b").textContent = pair.b;
    window.scrollTo(0, 0);
  }
  draw();
}

function draw() {
  const pair = batch.pairs[place];
  const total = batch.pairs.length;
  const done = batch.pairs.filter((own) => own.label).length;
  const sided = choice === "a" || choice === "b";
  element("title").textContent = batch.title || "herder annotate";
  Object.assign(element("progress"), { value: done, max: total || 1 });
  element("count").textContent = `${pair ? `Pair ${place + 1} · ` : ""}${done} of ${total} labelled`;
  element("pair").hidden = !pair;
  element("idle").hidden = Boolean(pair);
  element("idle").textContent = `${total ? "All labelled. The round goes on." : "No round is waiting."} New pairs will appear here.`;
  for (const side of "ab") element(`side-${side}`).classList.toggle("picked", choice === side);
  element("editing").hidden = !(choice in edits);
  element("edited").value = edits[choice] ?? "";
  const saved = pair?.label?.choice === choice ? pair.label : {};
  for (const button of document.querySelectorAll("footer button")) {
    const key = button.dataset.key;
    button.disabled = button.closest("#grades") ? !sided : !pair && key !== "arrowleft";
    const meaning = STRENGTHS[key] ?? { t: "tie", s: "skip" }[key];
    button.classList.toggle("picked", Boolean(meaning) && [saved.strength, saved.choice].includes(meaning));
  }
}

async function save(label) {
  const pair = batch.pairs[place];
  saving = true;
  const response = await request("label", { id: pair.id, ...label });
  saving = false;
  if (!response) return;
  pair.label = label;
  open(nextOpen());
}

function press(key) {
  const pair = batch.pairs[place];
  const sided = choice === "a" || choice === "b";
  if (saving) return false;
  if (key === "arrowleft") open(place - 1);
  else if (!pair) return false;
  else if (key === "arrowright") open(place + 1 < batch.pairs.length ? place + 1 : nextOpen());
  else if (key === "a" || key === "b") {
    choice = key;
    draw();
  } else if (key === "t" || key === "s") save({ choice: key === "t" ? "tie" : "skip" });
  else if (sided && key in STRENGTHS) save({ choice, strength: STRENGTHS[key], edited: edits[choice] ?? "" });
  else if (sided && key === "e") {
    edits[choice] ??= pair[choice];
    draw();
    element("edited").focus();
  } else return false;
  return true;
}

element("edited").addEventListener("input", (event) => (edits[choice] = event.target.value));
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button) press(button.dataset.key);
});
document.addEventListener("keydown", (event) => {
  if (event.target === element("edited")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // A key that is held down must not label a row of pairs.
  const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
  if (plain && press(event.key.toLowerCase())) event.preventDefault();
});
setInterval(() => batch.pairs[place] || load(), POLL_MILLISECONDS);
load();
