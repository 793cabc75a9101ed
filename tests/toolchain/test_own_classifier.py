"""A ResNet-18 with a new head, from a variable to a bundle that bare ncnn runs."""

import numpy as np
import pytest
import torch
from PIL import Image

import cookbook

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Groups of ImageNet's classes.
KINDS = {
    "bird": [*range(7, 25), *range(80, 101), *range(127, 147)],
    "reptile": range(33, 69),
    "dog": range(151, 269),
    "insect": range(300, 327),
    "food": range(924, 970),
}


@pytest.mark.release
def test_five_lines_give_a_bundle_that_keeps_its_top_1_in_bare_ncnn(test_data, tmp_path):
    import ncnn
    import timm
    from torchvision import transforms

    named = [
        (test_data / f"photos-labelled/images/{number:03}.jpg", label)
        for label, numbers in enumerate(KINDS.values())
        for number in numbers
    ]
    files, labels = zip(*(pair for pair in named if pair[0].exists()), strict=True)
    steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    pixels = torch.stack([transforms.Compose(steps)(Image.open(f).convert("RGB")) for f in files])
    labels, trains = torch.tensor(labels), torch.arange(len(files)) % 4 == 0
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=5).eval()
    with torch.no_grad():
        features = model.forward_head(model.forward_features(pixels), pre_logits=True)
    optimizer = torch.optim.Adam(model.fc.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model.fc(features[trains]), labels[trains]).backward()
        optimizer.step()
    unseen = torch.utils.data.TensorDataset(pixels[~trains], labels[~trains])
    loader = torch.utils.data.DataLoader(unseen, batch_size=16, shuffle=True)

    exported = cookbook.export(
        model, (pixels[:1],), to="ncnn", out=tmp_path / "float", mean=MEAN, std=STD, labels=[*KINDS]
    )
    int8 = cookbook.quantize(exported, calibration=loader, max_drop=1, out=tmp_path / "int8")
    assert int8.predict(test_data / "photos-labelled/images/208.jpg")[0].label == "dog"

    net, answers = ncnn.Net(), []
    net.load_param(str(int8.folder / "model.param"))
    net.load_model(str(int8.folder / "model.bin"))
    for picture, _ in unseen:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(picture.numpy()).clone())
            answers.append(np.array(extractor.extract("out0")[1]).argmax())
    in_torch = 100 * (model.fc(features).argmax(1) == labels)[~trains].float().mean().item()
    in_ncnn = 100 * np.mean(np.array(answers) == labels[~trains].numpy())
    interval = int8.report.interval
    print(f"torch {in_torch:.1f}, bare ncnn {in_ncnn:.1f}, {len(unseen)} photos\n{int8.report}")
    assert int8.report.metric == "top-1" and len(int8.report.float_layers) < int8.report.layers
    assert in_torch > 80 and interval.low - 1e-3 <= in_torch - in_ncnn <= interval.high + 1e-3
