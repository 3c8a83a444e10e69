// Small helpers for the document. Data only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// These two leave the document alone when nothing changes.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function setAttribute(target, name, value) {
  if (value === null) target.removeAttribute(name);
  else if (target.getAttribute(name) !== String(value)) target.setAttribute(name, value);
}

// A list item with a button, behind which a bar shows a share from 0 to 1.
export function barRow({ label, figure, share, current, onClick }) {
  const button = element("button", "bar", element("span", "", label), element("span", "", figure));
  button.style.setProperty("--share", `${100 * share}%`);
  setAttribute(button, "aria-current", current || null);
  button.addEventListener("click", onClick);
  return element("li", "", button);
}

// Calls `handle`, but not while the promise of its last call is pending.
export function onSubmit(form, handle) {
  let pending = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (pending) return;
    pending = true;
    await handle().finally(() => (pending = false));
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
}

// Shows a dialog, and says whether it was closed by its button with the value "yes".
export function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
