// A message that shows for a moment.

let fading;

export function toast(text, isError = false) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.classList.toggle("bad", isError);
  clearTimeout(fading);
  fading = setTimeout(() => element.replaceChildren(), isError ? 10000 : 3000);
}
