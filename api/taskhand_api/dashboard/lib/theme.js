// Light or dark: the system's, unless the user has chosen the other.

const THEME = "taskhand.theme";

export const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () =>
  (localStorage.getItem(THEME) ?? (systemIsDark.matches ? "dark" : "light")) === "dark";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function switchTheme() {
  if (isDark() === systemIsDark.matches) localStorage.setItem(THEME, isDark() ? "light" : "dark");
  else localStorage.removeItem(THEME);
  applyTheme();
}
