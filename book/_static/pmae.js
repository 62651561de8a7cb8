// The figure with controls. `pmae_experiments/playground.py` makes its sheet and its markup.
function play(figure) {
  const { picture, basis, ratio } = figure.querySelector("form").elements;
  const draws = Number(figure.dataset.draws);
  let draw = 0;
  const show = () => {
    const row = (ratio.selectedIndex * draws + draw) * picture.length + picture.selectedIndex;
    for (const tile of figure.querySelectorAll("[data-column]")) {
      const side = tile.viewBox.baseVal.width;
      const first = Number(tile.dataset.column);
      const column = first < 5 ? first : first + 2 * basis.selectedIndex;
      tile.setAttribute("viewBox", `${column * side} ${row * side} ${side} ${side}`);
    }
  };
  figure.addEventListener("change", show);
  figure.querySelector("button").addEventListener("click", () => {
    draw = (draw + 1) % draws;
    show();
  });
}

// Say so above any table or equation that is wider than the screen.
function markScrolling() {
  const boxes = ".pmae-table, .pst-scrollable-table-container, div.math";
  for (const box of document.querySelectorAll(boxes)) {
    box.classList.toggle("pmae-scrolls", box.scrollWidth > box.clientWidth + 1);
  }
}

// In the single page that is printed, a claim's chapter is further down.
function linkWithinPage() {
  for (const link of document.querySelectorAll(".pmae-forest a")) {
    const chapter = `document-${link.getAttribute("href").split(".html")[0]}`;
    if (document.getElementById(chapter)) link.href = `#${chapter}`;
  }
}

window.addEventListener("load", () => {
  linkWithinPage();
  document.querySelectorAll(".pmae-play").forEach(play);
  new ResizeObserver(markScrolling).observe(document.querySelector("article") ?? document.body);
});
