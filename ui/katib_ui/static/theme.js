// Runs before the first paint, so that a dark page never flashes white.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const chosen = () => {
    try {
      return localStorage.getItem("katib-theme");
    } catch {
      return null; // Storage may be forbidden, as in a frame.
    }
  };
  const show = (theme) => {
    document.documentElement.dataset.theme = theme;
    document.dispatchEvent(new Event("katib:theme"));
  };
  const follow = () => show(chosen() ?? (system.matches ? "dark" : "light"));
  follow();
  system.addEventListener("change", follow);
  document.addEventListener("click", ({ target }) => {
    if (!target.closest("#theme")) return;
    show(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
    localStorage.setItem("katib-theme", document.documentElement.dataset.theme);
  });
}
