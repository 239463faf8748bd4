// Draws each head's attention, and shades the text by where the chosen head looks.
function enliven(root) {
  for (const view of root.querySelectorAll(".attention")) {
    const heads = [...view.querySelectorAll("button")];
    const tokens = [...view.querySelectorAll(".text span")]; // the first is the start of the text
    const maps = heads.map((head) => JSON.parse(head.dataset.weights));
    let chosen = heads.length - 1;
    let asking = tokens.length - 1;

    const show = () => {
      const row = maps[chosen][asking - 1];
      const most = Math.max(...row, 1);
      heads.forEach((head, i) => head.setAttribute("aria-pressed", i === chosen));
      tokens.forEach((token, i) => {
        token.style.setProperty("--a", row[i] / most);
        token.classList.toggle("asking", i === asking);
      });
    };
    heads.forEach((head, i) => {
      draw(head.querySelector("canvas"), maps[i]);
      head.onclick = () => { chosen = i; show(); };
    });
    tokens.slice(1).forEach((token, i) => {
      token.onpointerenter = token.onfocus = () => { asking = i + 1; show(); };
    });
    show();
  }
}

function draw(canvas, map) {
  [canvas.width, canvas.height] = [map[0].length, map.length];
  const pen = canvas.getContext("2d");
  map.forEach((row, y) => row.forEach((weight, x) => {
    pen.fillStyle = `rgb(50 130 235 / ${Math.sqrt(weight / 100)})`;
    pen.fillRect(x, y, 1, 1);
  }));
}

enliven(document);
