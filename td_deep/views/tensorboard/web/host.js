// What the tab takes from the TensorBoard around it: the address, and light or dark.

const KEYS = ["folder", "condition", "twin", "run"];

// TensorBoard's own part of the address looks like #td_deep&key=value.
function parts() {
  const [tab, ...pairs] = parent.location.hash.slice(1).split("&");
  return [tab, new URLSearchParams(pairs.join("&"))];
}

export function readChoice() {
  const [, pairs] = parts();
  return Object.fromEntries(KEYS.map((key) => [key, pairs.get(key)]));
}

export function writeChoice(choice) {
  const [tab, pairs] = parts();
  for (const key of KEYS) choice[key] ? pairs.set(key, choice[key]) : pairs.delete(key);
  const hash = [tab, ...[...pairs].map((pair) => pair.map(encodeURIComponent).join("="))].join("&");
  parent.history.replaceState(parent.history.state, "", `${parent.location.href.split("#")[0]}#${hash}`);
}

export function onNewAddress(listener) {
  parent.addEventListener("hashchange", listener);
}

export function followTheme() {
  const copy = () => document.documentElement.classList.toggle("dark", parent.document.body.classList.contains("dark-mode"));
  new MutationObserver(copy).observe(parent.document.body, { attributeFilter: ["class"] });
  copy();
}
