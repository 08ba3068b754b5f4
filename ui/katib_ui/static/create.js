// The page on which an Experiment is written or edited, as a form or as YAML. The server checks as you type.

import "./page.js";
import { byId, h, on, toast } from "./dom.js";
import { api, call, root } from "./server.js";

const CALM_MS = 350;

const origin = byId("writing").dataset.origin || null;
// Of the Experiment that is edited, which is then the origin.
const generation = Number(byId("writing").dataset.generation) || null;
const text = byId("text");
const isForm = () => !byId("form").hidden;
const rows = () => [...byId("parameters").children];
let timer;
let checks = 0;

// While the form is shown, `text` holds the document that it was drawn from.
function formFields() {
  const valuesOf = (controls) => Object.fromEntries(controls.map(({ name, value }) => [name, value]));
  const named = (within) => [...within.querySelectorAll("[name]")];
  return {
    fields: valuesOf(named(byId("form")).filter((control) => !control.closest(".parameter"))),
    parameters: rows().map((row) => ({ ...valuesOf(named(row)), source: row.dataset.source })),
  };
}

async function check() {
  clearTimeout(timer);
  const turn = ++checks;
  const body = { yaml: text.value, origin, isEdit: generation !== null, fields: isForm() ? formFields() : null };
  const preview = await call(`${root}new-preview`, { method: "POST", body });
  if (turn !== checks) return preview;
  show(preview.problems);
  if (generation) Object.assign(byId("successor"), { hidden: !preview.successor, textContent: preview.successor?.label });
  return preview;
}

function fieldAt(beside) {
  const [, index, name] = /^parameters\.(\d+)\.(.*)/.exec(beside) ?? [];
  const selector = `[data-field="${name ?? beside}"]`;
  if (name) return rows()[index]?.querySelector(selector);
  return [...byId("form").querySelectorAll(selector)].find((field) => !field.closest(".parameter"));
}

function show(problems) {
  document.querySelectorAll("#writing .problem").forEach((remark) => remark.remove());
  document.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
  problems.forEach((problem, index) => {
    const field = isForm() && problem.beside && fieldAt(problem.beside);
    const attributes = { id: `problem-${index}`, class: `problem ${problem.severity}` };
    if (!field) {
      const line = !isForm() && problem.line && h("button", { type: "button", "data-line": problem.line }, `Line ${problem.line}`);
      return byId("problems").append(h("li", attributes, line, problem.field && `${problem.field}: `, problem.message));
    }
    const control = field.matches(".field") && field.querySelector("[name]");
    const subject = control && problem.beside !== "command" ? field.querySelector("span").textContent : problem.path.findLast((key) => typeof key === "string");
    (field.closest(".parameter")?.querySelector(".remarks") ?? field).append(h("p", attributes, `${subject}: ${problem.message}`));
    if (control) control.setAttribute("aria-describedby", attributes.id);
    if (control && problem.severity === "error") control.setAttribute("aria-invalid", "true");
  });
  const errors = problems.filter(isError).length;
  byId("verdict").textContent = errors ? `${errors} ${errors > 1 ? "errors" : "error"} to mend.` : "Ready.";
  numberLines(problems);
}

const isError = (problem) => problem.severity === "error";

function numberLines(problems = []) {
  const lines = text.value.split("\n");
  text.rows = lines.length + 1;
  const severity = (number) => problems.findLast(({ line }) => line === number)?.severity;
  byId("gutter").replaceChildren(...lines.map((_, index) => h("div", { class: severity(index + 1) }, index + 1)));
}

/** Hide the fields that the choices so far leave without meaning. */
function tailor() {
  for (const row of rows()) {
    const isRange = ["int", "double"].includes(row.querySelector('[name="type"]').value);
    for (const field of row.querySelectorAll(".ranged")) field.hidden = !isRange;
    row.querySelector(".listed").hidden = isRange;
  }
  const { algorithm, settings, kind, workers } = byId("writing").elements;
  settings.placeholder = (JSON.parse(byId("algorithms").dataset.settings)[algorithm.value] ?? []).join(", ");
  if (kind) workers.disabled = kind.value === "Job";
}

const reporting = (action) => (...given) => action(...given).catch((failure) => toast(failure.message));

function edited() {
  if (isForm()) tailor();
  else numberLines();
  clearTimeout(timer);
  timer = setTimeout(reporting(check), CALM_MS);
}

async function switchTo(wantsForm) {
  if (wantsForm === isForm()) return;
  const { yaml } = await check();
  if (yaml === null) return toast("Mend the error first.");
  text.value = yaml;
  if (wantsForm) byId("form").innerHTML = await call(`${root}new-form`, { method: "POST", body: { yaml, isEdit: generation !== null } });
  byId("form").hidden = !wantsForm;
  byId("editor").hidden = wantsForm;
  byId("as-form").ariaPressed = wantsForm;
  byId("as-yaml").ariaPressed = !wantsForm;
  edited();
}

async function create() {
  const { yaml, problems } = await check();
  if (problems.some(isError)) {
    return document.querySelector("[aria-invalid], #problems .error button")?.focus();
  }
  if (generation) return send(`experiments/${origin}`, "PUT", { yaml, generation });
  return send("experiments", "POST", { yaml, origin });
}

async function startSuccessor() {
  const { successor } = await check();
  if (successor) await send("experiments", "POST", { yaml: successor.yaml, origin });
}

async function send(path, method, body) {
  try {
    const { namespace, name } = await api(path, { method, body });
    location.assign(`${root}experiments/${namespace}/${name}`);
  } catch (failure) {
    const beside = (problem) => (problem.field === "metadata.name" ? "name" : null);
    const refusal = { severity: "error", message: failure.message };
    show(failure.problems.length ? failure.problems.map((p) => ({ ...p, beside: beside(p) })) : [refusal]);
    document.querySelector("[aria-invalid]")?.focus();
  }
}

on("input", "#writing", edited);
on("click", "#as-form, #as-yaml", reporting((button) => switchTo(button.id === "as-form")));
on("click", "#successor", reporting(startSuccessor));
on("click", "#add-parameter", () => {
  byId("parameters").append(byId("blank-parameter").content.cloneNode(true));
  tailor();
  if (generation) rows().at(-1).querySelector("details").open = true;
  rows().at(-1).querySelector("input").focus();
});
on("click", "[data-remove]", (button) => {
  button.closest(".parameter").remove();
  byId("add-parameter").focus();
  edited();
});
on("click", "[data-line]", (button) => {
  const lines = text.value.split("\n").slice(0, Number(button.dataset.line));
  const end = lines.join("\n").length;
  text.focus({ preventScroll: true });
  text.setSelectionRange(end - lines.at(-1).trimStart().length, end);
  byId("gutter").children[lines.length - 1].scrollIntoView({ block: "center" });
});
on("submit", "#writing", async (_, event) => {
  event.preventDefault();
  byId("create").disabled = true;
  await reporting(create)();
  byId("create").disabled = false;
});
// Enter in a field must not start a run by accident.
on("keydown", "#writing input", (_, event) => event.key === "Enter" && event.preventDefault());
edited();
