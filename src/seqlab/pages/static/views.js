function enliven(root) {
  root.querySelectorAll(".chart").forEach(readValues);
  for (const link of root.querySelectorAll("[download]")) {
    const bytes = Uint8Array.from(atob(link.dataset.content), (letter) => letter.charCodeAt(0));
    link.href = URL.createObjectURL(new Blob([bytes], { type: "text/csv" }));
  }
  showAttention(root);
}

// Gives a chart's values where it is pointed at or tapped, or where the arrow keys lead.
function readValues(chart) {
  const plot = chart.querySelector(".plot");
  const rule = chart.querySelector(".rule");
  const readings = JSON.parse(plot.dataset.readings);
  let place = readings.length - 1;

  const show = (next) => {
    place = Math.min(Math.max(next, 0), readings.length - 1);
    [rule.style.left, rule.hidden] = [`${readings[place][0]}%`, false];
    chart.querySelector("output").value = readings[place][1];
  };
  plot.onfocus = () => show(place);
  plot.onpointermove = plot.onpointerdown = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const gaps = readings.map(([x]) => Math.abs(left + (x * width) / 100 - clientX));
    show(gaps.indexOf(Math.min(...gaps)));
  };
  plot.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move) return;
    event.preventDefault();
    show(place + move);
  };
}

// Draws each head's attention, and shades the text by where the chosen head looks.
function showAttention(root) {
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
