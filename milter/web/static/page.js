// Comforts. Everything works without them.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

function countChosen() {
  const boxes = all(".pick input");
  const chosen = boxes.filter((box) => box.checked).length;
  for (const label of all(".chosen span")) label.textContent = `${chosen} selected`;
  for (const box of all(".all input")) {
    box.checked = chosen === boxes.length;
    box.indeterminate = chosen > 0 && !box.checked;
  }
}

function prepare() {
  for (const element of all("[data-needs-script]")) element.hidden = false;
  // The server writes times in the zone that this names.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `hamwise_zone=${zone}; path=${document.body.dataset.root}; max-age=31536000; samesite=lax`;
  countChosen();
}

// Sends a form and shows the answer in place, so that the reader stays where they were in a list.
async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const place = all(".row").indexOf(button?.closest(".row") ?? document.activeElement.closest(".row"));
  form.setAttribute("aria-busy", "true");
  try {
    const answer = await fetch(form.getAttribute("action"), { method: "POST", body });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!page.querySelector("#page")) throw new Error("this is not our page");
    one("#page").replaceWith(page.querySelector("#page"));
    document.title = page.title;
    if (answer.redirected) history.replaceState(null, "", answer.url);
    prepare();
    one("#news").textContent = one(".notice p, [role=alert], h1").textContent;
    const rows = all(".open");
    const next = one("[autofocus]") ?? rows[Math.min(place, rows.length - 1)] ?? one(".notice button");
    (next ?? one("main")).focus({ preventScroll: answer.ok });
  } catch {
    form.removeAttribute("aria-busy");
    alert("The server did not answer. Check your connection, then reload the page.");
  }
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-in-place]")) return;
  event.preventDefault();
  if (!event.target.matches("[aria-busy]")) send(event.target, event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".all input")) for (const box of all(".pick input")) box.checked = target.checked;
  countChosen();
});

document.addEventListener("click", (event) => {
  if (!event.target.closest(".notice a")) return;
  event.preventDefault();
  one(".notice").remove();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  // Enter in a checkbox would press the form's first button, which belongs to another message.
  if (key === "Enter" && target.matches("[type=checkbox]")) return event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input:not([type=checkbox])")) return;
  const rows = all(".row");
  const row = target.closest(".row");
  const step = (by) => rows[row ? rows.indexOf(row) + by : 0]?.querySelector(".open").focus();
  const mark = (label) => (one(".pick :checked") ? one(`.chosen [value=${label}]`) : row?.querySelector(`[name=${label}]`))?.click();
  const act = {
    j: () => step(1),
    k: () => step(-1),
    x: () => row?.querySelector(".pick input").click(),
    s: () => mark("spam"),
    n: () => mark("ham"),
    u: () => one(".notice button")?.click(),
    "/": () => one("[type=search]")?.focus(),
  }[key];
  if (!act || !one(".keys, .notice")) return;
  event.preventDefault();
  act();
});

prepare();
