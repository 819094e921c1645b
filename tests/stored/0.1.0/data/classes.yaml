paper: {value: 0, role: background}
blade: {value: [1, "#00b000"], role: leaf}
rost: {value: [2, 3], role: lesion}
__ignore__: {value: 255}
