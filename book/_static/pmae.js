// The figure with controls. `pmae_experiments/playground.py` makes its sheet and its markup.
function play(figure) {
  const { picture, basis, ratio } = figure.querySelector("form").elements;
  const draws = Number(figure.dataset.draws);
  const shares = JSON.parse(figure.dataset.shares);
  let draw = 0;
  const show = () => {
    const row = (ratio.selectedIndex * draws + draw) * picture.length + picture.selectedIndex;
    for (const tile of figure.querySelectorAll("[data-column]")) {
      const side = tile.viewBox.baseVal.width;
      const first = Number(tile.dataset.column);
      const column = first < 5 ? first : first + 2 * basis.selectedIndex;
      tile.setAttribute("viewBox", `${column * side} ${row * side} ${side} ${side}`);
      const share = tile.parentElement.querySelector("b");
      if (share) share.textContent = `${shares[row][column / 2 - 1]}%`;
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

// The single page that is printed has no files beside it to link to.
function unlinkFiles() {
  if (!document.querySelector("[id^=document-]")) return;
  for (const link of document.querySelectorAll("a.image-reference, a.download")) {
    link.removeAttribute("href");
  }
}

window.addEventListener("load", () => {
  unlinkFiles();
  document.querySelectorAll(".pmae-play").forEach(play);
  new ResizeObserver(markScrolling).observe(document.querySelector("article") ?? document.body);
});
