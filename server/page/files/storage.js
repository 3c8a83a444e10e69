// What outlasts a reload, for as long as the tab does. A browser may refuse to store anything.

export function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(`bough.${name}`));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    sessionStorage.setItem(`bough.${name}`, JSON.stringify(value));
  } catch {
    // The page works without.
  }
}

export function keepDrafts() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    field.value = recall(field.id) ?? field.value;
    field.addEventListener("input", () => remember(field.id, field.value));
  }
}
