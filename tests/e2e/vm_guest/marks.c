/*
 * In the suite's vm: paints a square whose top left pixel is where a button went down or up, or the
 * wheel turned, and one in the screen's last corner once it listens.
 */
#include <fcntl.h>
#include <linux/fb.h>
#include <linux/input.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { SIDE = 8, AXIS_SPAN = 0x8000, READY = 0x00ffff };

static const struct {
    int type, code, value;
    uint32_t colour;
} marks[] = {
    {EV_KEY, BTN_LEFT, 1, 0x800000},   {EV_KEY, BTN_LEFT, 0, 0xff0000},
    {EV_KEY, BTN_MIDDLE, 0, 0x00ff00}, {EV_KEY, BTN_RIGHT, 0, 0x0000ff},
    {EV_REL, REL_WHEEL, 1, 0xffff00},  {EV_REL, REL_WHEEL, -1, 0xff00ff},
};

static int screen;
static struct fb_var_screeninfo mode;

static void paint(uint32_t left, uint32_t top, uint32_t colour)
{
    uint32_t depth = mode.bits_per_pixel / 8;

    for (uint32_t y = top; y < top + SIDE && y < mode.yres; y++)
        for (uint32_t x = left; x < left + SIDE && x < mode.xres; x++)
            if (pwrite(screen, &colour, depth, (off_t)(y * mode.xres + x) * depth) < 0)
                _exit(1);
}

int main(int argc, char **argv)
{
    int tablet = argc > 1 ? open(argv[1], O_RDONLY) : -1;
    uint32_t place[2] = {0}, colour = 0;

    screen = open("/dev/fb0", O_RDWR);
    if (tablet < 0 || ioctl(screen, FBIOGET_VSCREENINFO, &mode) < 0)
        return 1;
    paint(mode.xres - SIDE, mode.yres - SIDE, READY);
    for (struct input_event event; read(tablet, &event, sizeof event) > 0;) {
        if (event.type == EV_ABS && event.code <= ABS_Y)
            place[event.code] = (uint32_t)event.value;
        for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
            if (event.type == marks[i].type && event.code == marks[i].code &&
                event.value == marks[i].value)
                colour = marks[i].colour;
        if (event.type == EV_SYN && colour) {
            paint(place[ABS_X] * mode.xres / AXIS_SPAN, place[ABS_Y] * mode.yres / AXIS_SPAN,
                  colour);
            colour = 0;
        }
    }
    return 1;
}
